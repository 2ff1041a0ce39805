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


def in_blocks(work: Callable[[slice], T], size: int, block: int) -> list[T]:
    """``work`` on consecutive slices of ``range(size)``, which do not depend on the number of threads."""
    parts = [slice(start, min(start + block, size)) for start in range(0, size, block)]
    threads = min(len(parts), getattr(numba.config, "NUMBA_NUM_THREADS", 1))
    if threads <= 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))
