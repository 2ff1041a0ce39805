"""Keeping the libraries' threads and the allocator out of a stream's way."""

import ctypes
import platform
import threading
import time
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
    the next costs a tenth of its time, so here it returns what is free only every few seconds.
    """
    cv2.setNumThreads(1)
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold, arena_max = ctypes.CDLL(None), -1, -3, -8
        for option, value in ((trim_threshold, 2**27), (mmap_threshold, 2**25), (arena_max, 1)):
            libc.mallopt(option, value)
        threading.Thread(target=_keep_trimming, args=(libc,), name="trim", daemon=True).start()


def _keep_trimming(libc: ctypes.CDLL) -> None:
    while True:
        time.sleep(2)
        libc.malloc_trim(0)
