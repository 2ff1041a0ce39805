"""How per-pixel loops are compiled: once for each installation, and to run beside other threads."""

from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

kernel = numba.njit(fastmath={"reassoc", "contract", "arcp"}, **_OPTIONS)
"""Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.

Ignoring the sign of zero too would let the compiler take every sum for finite.
"""
finite_kernel = numba.njit(fastmath=True, **_OPTIONS)
"""For a function whose inputs are all finite."""
inlined = numba.njit(inline="always", fastmath=True, **_OPTIONS)
"""For such a function that only kernels call."""
