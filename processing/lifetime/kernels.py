"""How per-pixel loops are compiled and spread over the cores."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

T = TypeVar("T")

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)


THREADS: int = getattr(numba.config, "NUMBA_NUM_THREADS", 1)


def in_blocks(
    work: Callable[[slice], T], size: int, block: int, report: Callable[[float], None] = lambda done: None
) -> list[T]:
    """``work`` on equal slices of ``range(size)``, of at most ``block``, whatever the number of threads.

    ``report`` is told the share that is done, on the caller's thread.
    """
    count = math.ceil(size / block)
    count += count % 2 if count > 1 else 0
    parts = [slice(size * i // count, size * (i + 1) // count) for i in range(count)]
    results = []
    for result in _pool(os.getpid()).map(work, parts) if min(THREADS, count) > 1 else map(work, parts):
        results.append(result)
        report(len(results) / count)
    return results


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads for this process: those of a parent that forked do not exist here."""
    return ThreadPoolExecutor(THREADS, "flimfuse-fit")
