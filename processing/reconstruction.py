"""The interface through which the worker and ``process`` reach every reconstruction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeVar

from flimfuse.core.job import Calibrations, Job, Outcome
from flimfuse.core.options.base import ReconstructionOptions
from flimfuse.core.progress import Progress
from flimfuse.core.recipe import Recipe
from flimfuse.storage.formats.volume import Volume

Options = TypeVar("Options", bound=ReconstructionOptions)


@dataclass(frozen=True)
class Reconstruction(Generic[Options]):
    """Each package's ``reconstruction.RECONSTRUCTION``.

    ``frame`` makes one frame's result. ``volume`` makes each plane's in turn, from the camera's
    (z, exposure, y, x) and a seed, for options that say ``joins_planes``.
    """

    frame: Callable[[Job, Recipe, Options, Progress], Outcome]
    volume: Callable[[Volume, Options, Calibrations, int, Progress], Iterator[Outcome]] | None = None


def reconstruction_of(recipe: Recipe) -> Reconstruction[Any]:
    """Loaded on first use."""
    return import_module(f"{__package__}.{recipe.traits.package}.reconstruction").RECONSTRUCTION
