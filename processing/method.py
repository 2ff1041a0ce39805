"""The interface through which the worker, the command line and reprocessing reach every reconstruction."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeVar

from flimfuse.core.job import Job, Outcome
from flimfuse.core.options.base import ReconstructionOptions
from flimfuse.core.progress import Progress
from flimfuse.core.settings import Recipe

Options = TypeVar("Options", bound=ReconstructionOptions)


@dataclass(frozen=True)
class Method(Generic[Options]):
    """Each package's ``method.METHOD``. ``files`` names the arrays that it takes from users' files."""

    options: type[Options]
    reconstruct: Callable[[Job, Recipe, Options, Progress], Outcome]
    files: tuple[str, ...] = ()


def method_of(recipe: Recipe) -> tuple[Method[Any], ReconstructionOptions]:
    """The recipe's reconstruction, loaded on first use, and its checked options."""
    method = import_module(f"{__package__}.{recipe.traits.package}.method").METHOD
    return method, method.options.checked(recipe.options.given(), f"Options of {recipe.reconstruction}")
