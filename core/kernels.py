"""How per-pixel loops are compiled: once for each installation, and to run beside other threads."""

import logging
import math
import time
from typing import Any

import numba
from numba.core import compiler, event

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


class _Notice(event.Listener):
    """Logs how far compiling has come. Numba raises no event for a kernel that it finds in its cache."""

    def __init__(self) -> None:
        self._count, self._logged = 0, -math.inf

    def on_start(self, begun: event.Event) -> None:
        if begun.data["dispatcher"].py_func.__module__.startswith("flimfuse."):
            self._count += 1
            if time.monotonic() - self._logged >= _NOTICE_EVERY_S:
                self._logged = time.monotonic()
                logging.getLogger("flimfuse.compiling").info("%s (kernel %d)", COMPILING, self._count)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
