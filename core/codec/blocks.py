"""The blocks of a Blosc chunk: a table of their offsets, then for each its length and its bit planes in LZ4.

Arrays are of bytes. The values in memory may be narrower than those of the chunk, whose higher planes are
then zero.
"""

import numpy as np

from flimfuse.core.codec.runs import SLACK, read_matches, write_matches
from flimfuse.core.codec.vectors import LANES, copy, equal, fill, from_planes, kernel, to_planes

BLOCK = 255 * LANES  # values: its planes stay in the cache, and not being a power of two, in different sets
HEADER_BYTES = 16


def most_bytes(count: int, width: int) -> int:
    """The room that ``write_blocks`` needs for so many values."""
    return HEADER_BYTES + (count // BLOCK + 1) * (8 + BLOCK * width) + BLOCK * width // 255 + SLACK


@kernel
def write_blocks(values: np.ndarray, own_width: int, width: int, out: np.ndarray) -> int:
    """Write all but the header, and return the chunk's length."""
    count = len(values) // own_width
    planes, edges = np.empty(BLOCK * width + SLACK, np.uint8), np.empty(BLOCK * width // 2 + SLACK, np.int32)
    at = HEADER_BYTES + 4 * -(-count // BLOCK)
    for first in range(0, count, BLOCK):
        length = min(BLOCK, count - first)
        size = length * width
        to_planes(values[first * own_width :], own_width, planes, length)
        for offset in range(length * own_width, size, LANES):
            fill(planes, offset, 0)
        packed = write_matches(planes, size, length // 8, edges, out[at + 4 :])
        if packed >= size:  # a block of its full size is one that is not compressed
            for offset in range(0, size, LANES):
                copy(planes, offset, out, at + 4 + offset)
        for byte in range(4):
            out[HEADER_BYTES + 4 * (first // BLOCK) + byte] = at >> 8 * byte
            out[at + byte] = min(packed, size) >> 8 * byte
        at += 4 + min(packed, size)
    return at


@kernel
def read_blocks(body: np.ndarray, width: int, values: np.ndarray, own_width: int) -> bool:
    """The reverse. False if the blocks are not as that writes them, or a value is too large for its width."""
    count = len(values) // own_width
    planes, at = np.empty(BLOCK * width + SLACK, np.uint8), HEADER_BYTES + 4 * -(-count // BLOCK)
    for first in range(0, count, BLOCK):
        length, listed, packed = min(BLOCK, count - first), 0, 0
        size = length * width
        if at + 4 > len(body):
            return False
        for byte in range(4):
            listed |= np.intp(body[HEADER_BYTES + 4 * (first // BLOCK) + byte]) << 8 * byte
            packed |= np.intp(body[at + byte]) << 8 * byte
        if listed != at or at + 4 + packed > len(body):
            return False
        if packed == size:
            for offset in range(0, size, LANES):
                copy(body, at + 4 + offset, planes, offset)
        elif not read_matches(body, at + 4, at + 4 + packed, planes, size):
            return False
        fill(planes, size, 0)
        for offset in range(length * own_width, size, LANES):
            if ~equal(planes, offset, planes, size):
                return False
        from_planes(values[first * own_width :], own_width, planes, length)
        at += 4 + packed
    return True
