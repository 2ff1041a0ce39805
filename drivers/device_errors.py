"""Micro-Manager's errors as our own."""

from collections.abc import Iterator
from contextlib import contextmanager

from flimfuse.core.errors import FlimfuseError


@contextmanager
def device_errors(doing: str) -> Iterator[None]:
    """In one line, which says what it was ``doing``."""
    try:
        yield
    except (RuntimeError, OSError, ValueError, KeyError) as error:
        raise FlimfuseError(f"Micro-Manager could not {doing}: {' '.join(str(error).split())}") from error
