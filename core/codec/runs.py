"""LZ4 blocks whose only matches are runs of one byte, and bit planes that repeat the one before.

Noisy data has little else to find, and these need no search. An LZ4 sequence is a token, bytes as they are
(literals), and a match: how far back the bytes that follow have been before. The token's halves hold the two
lengths, and further bytes add to a half that is full. Vectors are copied whole, so buffers end in ``SLACK``.
"""

import numpy as np

from flimfuse.core.codec.vectors import LANES, copy, equal, fill, kernel, lowest_bit, set_bits

SLACK = 2 * LANES
AT_ONCE = 8  # edges are listed so many at a time, needed or not, which saves wrongly guessed branches
_SHORTEST = 4  # of LZ4's matches
_TAIL = 12  # bytes at the end of a block, in which LZ4 allows no match to begin
_FULL_HALF, _FULL_BYTE = 15, 255
_ALL, _NONE, _ONE = np.uint64(2**64 - 1), np.uint64(0), np.uint64(1)


@kernel
def find_matches(data: np.ndarray, size: int, plane: int, edges: np.ndarray) -> int:
    """List where each match starts and ends, and return the list's length.

    The start of a match with the plane before is negative.
    """
    count = 0
    for start in range(0, size - _TAIL, plane):
        end, at = min(start + plane, size - _TAIL), start
        last = end - LANES
        while (
            0 < start <= last and at < end and equal(data, min(at, last) - plane, data, min(at, last)) == _ALL
        ):
            at += LANES
        if at >= end:
            if not (count and edges[count - 2] < 0 and edges[count - 1] == start):
                edges[count], count = -start, count + 2
            edges[count - 1] = end
            continue
        repeats, starts_before, inside = equal(data, start, data, start + 1) << _ONE, _NONE, _NONE
        repeats &= _ALL >> np.uint64(max(start + LANES - end, 0))
        for at in range(start, end + 1, LANES):
            following, beyond = equal(data, at + LANES - 1, data, at + LANES), at + 2 * LANES - end
            if beyond > 0:
                following = following & _ALL >> np.uint64(beyond) if beyond < LANES else _NONE
            starts = repeats
            for step in range(1, _SHORTEST):
                starts &= repeats >> np.uint64(step) | following << np.uint64(LANES - step)
            runs = starts
            for step in range(1, _SHORTEST):
                runs |= starts << np.uint64(step) | starts_before >> np.uint64(LANES - step)
            changes = runs ^ (runs << _ONE | inside)
            listed, count = count, count + set_bits(changes)
            while changes:
                for _ in range(AT_ONCE):
                    edges[np.uintp(listed)] = at + lowest_bit(changes)
                    listed, changes = listed + 1, changes & changes - _ONE
            repeats, starts_before, inside = following, starts, runs >> np.uint64(LANES - 1)
    return count


@kernel
def write_matches(data: np.ndarray, size: int, plane: int, edges: np.ndarray, out: np.ndarray) -> int:
    """Write the block, and return its length. It grows by at most one part in 255, and two bytes."""
    count, done, at = find_matches(data, size, plane, edges), 0, 0
    edges[count], edges[count + 1] = size, size + _SHORTEST
    for n in range(0, count + 1, 2):
        start, end = abs(np.intp(edges[np.uintp(n)])), np.intp(edges[np.uintp(n + 1)])
        literals, repeats = start - done, end - start - _SHORTEST
        out[np.uintp(at)] = min(literals, _FULL_HALF) << 4 | min(repeats, _FULL_HALF)
        at += 1
        while literals >= _FULL_HALF + _FULL_BYTE:
            out[np.uintp(at)], at, literals = _FULL_BYTE, at + 1, literals - _FULL_BYTE
        out[np.uintp(at)] = literals - _FULL_HALF
        at += literals >= _FULL_HALF
        while True:
            copy(data, done, out, at)
            if done + LANES >= start:
                break
            done, at = done + LANES, at + LANES
        at, done = at + start - done, end
        if n < count:
            back = plane if edges[np.uintp(n)] < 0 else 1
            out[np.uintp(at)], out[np.uintp(at + 1)], at = back, back >> 8, at + 2
            while repeats >= _FULL_HALF + _FULL_BYTE:
                out[np.uintp(at)], at, repeats = _FULL_BYTE, at + 1, repeats - _FULL_BYTE
            out[np.uintp(at)] = repeats - _FULL_HALF
            at += repeats >= _FULL_HALF
    return at


@kernel
def read_matches(body: np.ndarray, at: int, end: int, data: np.ndarray, size: int) -> bool:
    """Expand ``body[at:end]``. False unless it is such a block of ``size`` bytes, whatever it holds."""
    done = 0
    while at < end:
        token, at = np.intp(body[np.uintp(at)]), at + 1
        literals, more = token >> 4, token >> 4 == _FULL_HALF
        while more and at < end:
            literals, more, at = literals + body[np.uintp(at)], body[np.uintp(at)] == _FULL_BYTE, at + 1
        if at + literals > end or done + literals > size:
            return False
        if at + literals + LANES <= len(body):
            for offset in range(0, literals, LANES):
                copy(body, at + offset, data, done + offset)
        else:
            for offset in range(literals):
                data[done + offset] = body[at + offset]
        at, done = at + literals, done + literals
        if at + 2 > end:
            break
        back = np.intp(body[np.uintp(at)]) | np.intp(body[np.uintp(at + 1)]) << 8
        repeats, more, at = (token & _FULL_HALF) + _SHORTEST, token & _FULL_HALF == _FULL_HALF, at + 2
        while more and at < end:
            repeats, more, at = repeats + body[np.uintp(at)], body[np.uintp(at)] == _FULL_BYTE, at + 1
        if done + repeats > size or back > done or not (back == 1 or back >= LANES):
            return False
        value = data[np.uintp(done - 1)]
        for offset in range(done, done + repeats, LANES):
            if back == 1:
                fill(data, offset, value)
            else:
                copy(data, offset - back, data, offset)
        done += repeats
    return at == end and done == size
