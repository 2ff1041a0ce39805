"""Keeping the libraries' threads and the allocator out of a stream's way."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    """Finding the libraries takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small products, whose threads would spin against each other whenever the cores are busy."""
    single = all(library.num_threads == 1 for library in _blas().lib_controllers)
    with nullcontext() if single else _blas().limit(limits=1):
        yield


@contextmanager
def without_library_threads() -> Iterator[None]:
    """While every core has a frame of its own."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        cv2.setNumThreads(before)


def tune_for_streaming() -> None:
    """For a whole daemon or worker process. The idle threads of OpenCV and of BLAS spin."""
    cv2.setNumThreads(1)
    _blas().limit(limits=1)
    reuse_memory()


def reuse_memory() -> None:
    """For a whole process that works through frames.

    glibc returns each frame's buffers to the system, and fetching them back for the next costs a tenth of its
    time. Here it keeps all but the largest, which would fragment its heap. The collector of cycles is spared
    the modules, over which it would hold up every thread for a tenth of a second.
    """
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for option, value in ((trim_threshold, 2**28), (mmap_threshold, 20 * 2**20), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
