"""How per-pixel loops are compiled: once for each installation, and to run beside other threads."""

import logging
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import compiler, event

from flimfuse.core.parallel import CORES
from flimfuse.core.progress import COMPILING

_NOTICE_EVERY_S = 2.0


class _Disjoint(compiler.Compiler):
    """An array that a kernel writes to must overlap none of its other arguments.

    The compiler then need not write each loop a second time in case it does.
    """

    def define_pipelines(self) -> list:
        self.state.flags.noalias = True
        return super().define_pipelines()


_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _Disjoint,
}

kernel = numba.njit(fastmath={"reassoc", "contract", "arcp"}, **_OPTIONS)
"""Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.

Ignoring the sign of zero too would let the compiler take every sum for finite.
"""
finite_kernel = numba.njit(fastmath=True, **_OPTIONS)
"""For a function whose inputs are all finite."""
inlined = numba.njit(inline="always", fastmath=True, **_OPTIONS)
"""For such a function that only kernels call."""


class _Listener(event.Listener):
    """Is told of each of our kernels that is compiled. Numba raises no event for one that it finds cached."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_start(self, begun: event.Event) -> None:
        if begun.data["dispatcher"].py_func.__module__.startswith("flimfuse."):
            self._action()

    def on_end(self, ended: event.Event) -> None:
        pass


class _Notice:
    """Logs how far compiling has come."""

    def __init__(self) -> None:
        self._count, self._logged = 0, -math.inf

    def __call__(self) -> None:
        self._count += 1
        if time.monotonic() - self._logged >= _NOTICE_EVERY_S:
            self._logged = time.monotonic()
            logging.getLogger("flimfuse.compiling").info("%s (kernel %d)", COMPILING, self._count)


@contextmanager
def compiling_beside(warm_up: Callable[[], None]) -> Iterator[None]:
    """Call ``warm_up`` afterwards. If anything has to be compiled before, another process calls it meanwhile.

    Numba compiles on one core, so that halves the wait. The other process leaves its kernels in the cache.
    """
    helpers: list[subprocess.Popen] = []
    program = f"from {warm_up.__module__} import {warm_up.__name__} as call; call()"

    def start() -> None:
        if CORES > 1 and not helpers:
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            helpers.append(subprocess.Popen([sys.executable, "-P", "-c", program], **quiet))

    with event.install_listener("numba:compile", _Listener(start)):
        yield
    for helper in helpers:
        helper.wait()
    warm_up()


event.register("numba:compile", _Listener(_Notice()))
