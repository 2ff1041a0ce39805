"""The running sum of a pixel's counts, in vector instructions."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16  # 16-bit numbers in a vector register


@intrinsic
def accumulate(typing: Any, counts: Any, pixel: Any, sums: Any) -> tuple:
    """In a kernel, ``sums[1:] = cumsum(counts[pixel])`` for as many unsigned counts as fill whole vectors.

    The compiler cannot vectorise that by itself. Within a vector, every other block of 1, 2, 4 and then 8
    lanes adds the last lane before it (Sklansky 1960).
    """

    def write(context: Any, code: Any, signature: Any, given: Any) -> None:
        cube, out = (context.make_array(signature.args[n])(context, code, given[n]) for n in (0, 2))
        narrow, wide = (ir.VectorType(context.get_value_type(a.dtype), LANES) for a in (counts, sums))
        bins, lanes = code.extract_value(cube.shape, 1), ir.VectorType(ir.IntType(32), LANES)
        source = code.bitcast(code.gep(cube.data, [code.mul(given[1], bins)]), narrow.as_pointer())
        target = code.bitcast(code.gep(out.data, [bins.type(1)]), wide.as_pointer())
        total = cgutils.alloca_once_value(code, wide(None))
        with cgutils.for_range(code, code.udiv(bins, bins.type(LANES))) as loop:
            own = code.zext(code.load(code.gep(source, [loop.index]), align=1), wide)
            for block in (1, 2, 4, 8):
                before = [lane - lane % block - 1 if lane & block else LANES for lane in range(LANES)]
                own = code.add(own, code.shuffle_vector(own, wide(None), lanes(before)))
            code.store(code.add(code.load(total), own), code.gep(target, [loop.index]), align=1)
            code.store(code.add(code.load(total), code.shuffle_vector(own, own, lanes(LANES - 1))), total)

    return numba.void(counts, numba.intp, sums), write
