"""Keeping the libraries' threads and the allocator out of a stream's way."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small products, whose threads would spin against each other whenever the cores are busy."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def tune_for_streaming() -> None:
    """For a whole daemon or worker process.

    OpenCV's idle threads spin. glibc returns each frame's buffers to the system, and fetching them back for
    the next costs a tenth of its time. Here it keeps all but the largest, which would fragment its heap.
    """
    cv2.setNumThreads(1)
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for option, value in ((trim_threshold, 2**28), (mmap_threshold, 12 * 2**20), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
