"""Arrays to Blosc chunks and back.

Large ones go through our own kernels, which take a third of Blosc's time. Blosc does the rest.
"""

import math
import struct
from functools import cache

import numpy as np
from numcodecs import blosc

from flimfuse.core.errors import FlimfuseError

blosc.use_threads = False  # chunks have a thread each

LEVEL = 5
SECTOR = 4096  # a chunk begins at a multiple of it in memory, so that a drive can take it from there
_HEADER = struct.Struct("<4B3I")  # two versions, flags and item size; the bytes held, in a block, and in all
_KIND = 2, 1, 0x34  # the versions, and the flags for LZ4, bit shuffle and blocks that are not split
_LARGE = range(2**19, 2**30)  # bytes: fewer do not repay loading the kernels, and more may outgrow a chunk


def compress(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The bytes of the chunk that holds these values as ``dtype``."""
    if (size := values.size * dtype.itemsize) > blosc.MAX_BUFFERSIZE:
        raise FlimfuseError(
            f"One time point would take {size / 2**30:.1f} GiB as {dtype}; a run holds under 2."
        )
    narrower = values.dtype.kind == dtype.kind == "u" and values.dtype.isnative and values.dtype < dtype
    if not is_large(values.size, dtype):
        body = blosc.compress(np.ascontiguousarray(values, dtype), b"lz4", LEVEL, blosc.BITSHUFFLE)
        return np.frombuffer(body, np.uint8)
    from flimfuse.core.codec.blocks import BLOCK, most_bytes, write_blocks

    values = np.ascontiguousarray(values, None if narrower else dtype)
    room = np.empty(most_bytes(values.size, dtype.itemsize) + SECTOR, np.uint8)
    out = room[-room.ctypes.data % SECTOR :]
    length = write_blocks(_to_read(values), values.itemsize, dtype.itemsize, out)
    _HEADER.pack_into(out.data, 0, *_KIND, dtype.itemsize, size, BLOCK * dtype.itemsize, length)
    return out[:length]


def holds(body: np.ndarray, size: int) -> bool:
    """Whether this is a whole chunk of so many bytes."""
    return len(body) >= _HEADER.size and _HEADER.unpack_from(body.data)[4::2] == (size, len(body))


def decompress(body: np.ndarray, shape: tuple[int, ...], dtype: np.dtype, narrow: bool = False) -> np.ndarray:
    """A chunk's values. Counts that may be ``narrow`` come as bytes, if that is exact and quicker."""
    count = math.prod(shape)
    if not holds(body, count * dtype.itemsize):
        raise FlimfuseError("A compressed array is not of its stated size.")
    if is_large(count, dtype) and _HEADER.unpack_from(body.data)[:4] == (*_KIND, dtype.itemsize):
        from flimfuse.core.codec.blocks import BLOCK, read_blocks

        ours = _HEADER.unpack_from(body.data)[5] == BLOCK * dtype.itemsize
        for own in ([np.dtype(np.uint8)] * narrow + [dtype]) * ours:
            values = np.empty(count, own)
            if read_blocks(_to_read(body), dtype.itemsize, values.view(np.uint8), own.itemsize):
                return values.reshape(shape)
    values = np.empty(count, dtype)
    blosc.decompress(body, values)
    return values.reshape(shape)


def is_large(count: int, dtype: np.dtype) -> bool:
    """Whether so many values go through the kernels, which take whole vectors of 64."""
    return count * dtype.itemsize in _LARGE and count % 64 == 0 and dtype.itemsize in (1, 2, 4)


@cache
def warm_up() -> None:
    """Compile or load the kernels, for which an exposure must never wait."""
    values = np.zeros(_LARGE.start, np.uint8)
    decompress(compress(values, values.dtype), values.shape, values.dtype)


def _to_read(values: np.ndarray) -> np.ndarray:
    """As bytes that are read-only, so that each kernel is compiled once."""
    view = values.reshape(-1).view(np.uint8)
    view.flags.writeable = False
    return view
