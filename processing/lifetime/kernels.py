"""How per-pixel loops are compiled and spread over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)


def in_blocks(
    work: Callable[[slice], T], size: int, block: int, report: Callable[[float], None] = lambda done: None
) -> list[T]:
    """``work`` on consecutive slices of ``range(size)``, which do not depend on the number of threads.

    ``report`` is told the share that is done, on the caller's thread.
    """
    parts = [slice(start, min(start + block, size)) for start in range(0, size, block)]
    threads = min(len(parts), getattr(numba.config, "NUMBA_NUM_THREADS", 1))
    results = []
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        for result in pool.map(work, parts) if threads > 1 else map(work, parts):
            results.append(result)
            report(len(results) / len(parts))
    return results
