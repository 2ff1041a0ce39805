"""The codec's steps on 64 bytes at a time, which the compiler cannot vectorise by itself.

They are for kernels, take arrays of bytes, and check no bounds. The machine must be little-endian.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64
WIDTHS = 1, 2, 4  # of a value, in bytes
_WORD, _BYTES, _BITS = ir.IntType(LANES), *(ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 1))

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@intrinsic
def to_planes(typing: Any, values: Any, width: Any, planes: Any, count: Any) -> tuple:
    """Bit k of each of ``count`` values goes to the k-th plane of ``count`` bits. They fill whole vectors."""

    def write(context: Any, code: Any, signature: Any, given: Any) -> None:
        source, target = _starts(context, code, signature, given)
        for wide in _for_width(code, given[1]):
            for byte in range(wide.element.width // 8):  # eight planes at a time stay in the cache
                with _each_vector(code, given[3]) as (index, words):
                    loaded = code.load(_item(code, source, wide, index), align=1)
                    own = code.trunc(code.lshr(loaded, wide(8 * byte)), _BYTES)
                    for bit in range(8):
                        is_set = code.icmp_signed("<", code.shl(own, _BYTES(7 - bit)), _BYTES(0))
                        place = code.add(code.mul(words, words.type(8 * byte + bit)), index)
                        code.store(code.bitcast(is_set, _WORD), _item(code, target, _WORD, place), align=1)

    return numba.void(values, numba.intp, planes, numba.intp), write


@intrinsic
def from_planes(typing: Any, values: Any, width: Any, planes: Any, count: Any) -> tuple:
    """The reverse of ``to_planes``."""

    def write(context: Any, code: Any, signature: Any, given: Any) -> None:
        target, source = _starts(context, code, signature, given)
        for wide in _for_width(code, given[1]):
            with _each_vector(code, given[3]) as (index, words):
                total = wide(0)
                for byte in range(wide.element.width // 8):
                    own = _BYTES(0)
                    for bit in range(8):
                        place = code.add(code.mul(words, words.type(8 * byte + bit)), index)
                        is_set = code.bitcast(code.load(_item(code, source, _WORD, place), align=1), _BITS)
                        own = code.select(is_set, code.or_(own, _BYTES(1 << bit)), own)
                    total = code.or_(total, code.shl(code.zext(own, wide), wide(8 * byte)))
                code.store(total, _item(code, target, wide, index), align=1)

    return numba.void(values, numba.intp, planes, numba.intp), write


@intrinsic
def equal(typing: Any, first: Any, i: Any, second: Any, j: Any) -> tuple:
    """A word whose bit n says whether ``first[i + n] == second[j + n]``."""

    def write(context: Any, code: Any, signature: Any, given: Any) -> Any:
        one, other = (code.load(place, align=1) for place in _vectors(context, code, signature, given))
        return code.bitcast(code.icmp_unsigned("==", one, other), _WORD)

    return numba.uint64(first, numba.intp, second, numba.intp), write


@intrinsic
def copy(typing: Any, source: Any, i: Any, target: Any, j: Any) -> tuple:
    """``target[j : j + 64] = source[i : i + 64]``."""

    def write(context: Any, code: Any, signature: Any, given: Any) -> None:
        origin, place = _vectors(context, code, signature, given)
        code.store(code.load(origin, align=1), place, align=1)

    return numba.void(source, numba.intp, target, numba.intp), write


@intrinsic
def fill(typing: Any, target: Any, j: Any, value: Any) -> tuple:
    """``target[j : j + 64] = value``."""

    def write(context: Any, code: Any, signature: Any, given: Any) -> None:
        start = context.make_array(signature.args[0])(context, code, given[0]).data
        cgutils.memset(code, code.gep(start, [given[1]]), given[1].type(LANES), given[2])

    return numba.void(target, numba.intp, numba.uint8), write


@intrinsic
def lowest_bit(typing: Any, word: Any) -> tuple:
    """The place of a word's lowest set bit."""
    return numba.int64(numba.uint64), lambda _, code, __, given: code.cttz(given[0], ir.IntType(1)(0))


@intrinsic
def set_bits(typing: Any, word: Any) -> tuple:
    """How many of a word's bits are set."""
    return numba.int64(numba.uint64), lambda _, code, __, given: code.ctpop(given[0])


def _starts(context: Any, code: Any, signature: Any, given: Any) -> list[Any]:
    """Of the arrays that are the first and third arguments."""
    return [context.make_array(signature.args[n])(context, code, given[n]).data for n in (0, 2)]


def _vectors(context: Any, code: Any, signature: Any, given: Any) -> list[Any]:
    """Those arrays from the offsets that follow them."""
    places = zip(_starts(context, code, signature, given), given[1::2], strict=True)
    return [code.bitcast(code.gep(start, [offset]), _BYTES.as_pointer()) for start, offset in places]


def _item(code: Any, start: Any, kind: Any, index: Any) -> Any:
    return code.gep(code.bitcast(start, kind.as_pointer()), [index])


def _for_width(code: Any, width: Any) -> Iterator[Any]:
    """A branch for each width, with its type of vector, so that one compiled kernel serves them all."""
    for each in WIDTHS:
        with code.if_then(code.icmp_signed("==", width, width.type(each))):
            yield ir.VectorType(ir.IntType(8 * each), LANES)


@contextmanager
def _each_vector(code: Any, count: Any) -> Iterator[tuple[Any, Any]]:
    """A loop, with its index and the number of vectors, which is that of the words in a plane."""
    words = code.udiv(count, count.type(LANES))
    with cgutils.for_range(code, words) as loop:
        yield loop.index, words
