"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of the current step and the share of it that is done, from 0 to 1."""


def silent(step: str, done: float) -> None:
    """The progress report of a caller who wants none."""
