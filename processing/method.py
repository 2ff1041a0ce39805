"""The interface through which the worker, the command line and reprocessing reach every reconstruction."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeVar

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Job, Outcome
from flimfuse.core.model import Model
from flimfuse.core.progress import Progress
from flimfuse.core.settings import Recipe


class MethodOptions(Model):
    """A reconstruction's own settings: ``[processing.options]`` in the rig file."""

    @property
    def exposures(self) -> int | None:
        """How many camera exposures a shot must have, if it matters."""
        return None

    @property
    def images(self) -> tuple[str, ...]:
        """The images that it makes of the camera's exposures alone, if it can."""
        return ()


Options = TypeVar("Options", bound=MethodOptions)


@dataclass(frozen=True)
class Method(Generic[Options]):
    """Each package's ``method.METHOD``. ``files`` names the arrays that it takes from users' files."""

    options: type[Options]
    reconstruct: Callable[[Job, Recipe, Options, Progress], Outcome]
    files: tuple[str, ...] = ()


def method_of(recipe: Recipe) -> tuple[Method[Any], MethodOptions]:
    """The recipe's reconstruction, loaded on first use, and its checked options."""
    method = import_module(f"{__package__}.{recipe.traits.package}.method").METHOD
    if unknown := [name for name in recipe.files if name not in method.files]:
        known = ", ".join(method.files) or "none"
        raise FlimfuseError(f"{recipe.reconstruction} takes no file {unknown[0]!r}; it takes {known}.")
    return method, method.options.checked(recipe.options, f"Options of {recipe.reconstruction}")
