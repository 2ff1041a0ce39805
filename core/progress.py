"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of the current step and the share of it that is done, from 0 to 1."""

COMPILING = "Compiling for this machine, which is needed once"
"""How the lines of the logger ``flimfuse.compiling`` begin."""


def silent(step: str, done: float) -> None:
    """The progress report of a caller who wants none."""
