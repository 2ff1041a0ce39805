"""Keeping linear algebra on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small products, whose threads would spin against each other whenever the cores are busy."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
