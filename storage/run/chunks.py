"""A chunk's bytes: Blosc with bit shuffle and LZ4, then a CRC-32C, as Zarr's codecs define them."""

import math
import struct
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import blosc

from flimfuse.core.errors import FlimfuseError

blosc.use_threads = False  # chunks have a thread each, and Blosc's own would put blocks out of order

_LEVEL = 5
_BLOCK = 2**17  # the values that Blosc puts in a block at this level, whatever their type
_MOST_IN_8_BITS = 255
_HEADER = struct.Struct("<4s3I")  # versions, flags and item size; the bytes held, in a block, and in all


class Chunk(NamedTuple):
    body: bytes
    checksum: bytes


def codecs(dtype: np.dtype) -> list[dict[str, Any]]:
    """The same in the words of an array's metadata."""
    how = {"cname": "lz4", "clevel": _LEVEL, "shuffle": "bitshuffle", "typesize": dtype.itemsize}
    return [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": how | {"blocksize": 0}},
        {"name": "crc32c"},
    ]


def encode(values: np.ndarray, dtype: np.dtype) -> Chunk:
    """The chunk that holds these values as ``dtype``."""
    if (size := values.size * dtype.itemsize) > blosc.MAX_BUFFERSIZE:
        raise FlimfuseError(
            f"One time point would take {size / 2**30:.1f} GiB as {dtype}; a run holds under 2."
        )
    if _may_be_narrow(values.shape, dtype) and (values.dtype == np.uint8 or values.max() <= _MOST_IN_8_BITS):
        body = _from_8_bits(values.astype(np.uint8, copy=False).ravel(), dtype)
    else:
        body = None
    body = body or _compressed(np.ascontiguousarray(values, dtype))
    return Chunk(body, _checksum(body))


def is_sound(body: np.ndarray, checksum: bytes, size: int) -> bool:
    """Whether a chunk is as it was written, and holds so many bytes."""
    return (
        len(body) >= _HEADER.size
        and checksum == _checksum(body)
        and _HEADER.unpack_from(body.data)[1] == size
    )


def decode(body: memoryview, shape: tuple[int, ...], dtype: np.dtype, narrow: bool = False) -> np.ndarray:
    """The values of a sound chunk. With ``narrow``, counts that were compressed in 8 bits come in 8 bits."""
    if narrow and _may_be_narrow(shape, dtype) and (counts := _to_8_bits(body, dtype)) is not None:
        return counts.reshape(shape)
    values = np.empty(shape, dtype)
    blosc.decompress(body, values.reshape(-1))
    return values


def _may_be_narrow(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return dtype.kind == "u" and dtype.itemsize > 1 and len(shape) == 4 and math.prod(shape) >= 2 * _BLOCK


def _checksum(body: Any) -> bytes:
    return google_crc32c.value(body).to_bytes(4, "little")


def _compressed(values: np.ndarray) -> bytes:
    return blosc.compress(values, b"lz4", _LEVEL, blosc.BITSHUFFLE)


def _from_8_bits(counts: np.ndarray, dtype: np.dtype) -> bytes | None:
    """The chunk of a wider type, at the cost of an 8-bit one. The array keeps its type, so no count wraps.

    Blosc compresses each byte of a block's values by itself, the lowest first. A block of the wide chunk is
    therefore the 8-bit block, followed by a block of zeros for each higher byte. A last, short block is
    laid out differently, so the end is compressed wide. None if Blosc did not cut its blocks like this.
    """
    end = (len(counts) // _BLOCK - 1) * _BLOCK
    last = _compressed(counts[end:].astype(dtype))
    low, high, rest = _blocks(_compressed(counts[:end])), _zeros(dtype), _blocks(last)
    if not (low and high and rest):
        return None
    return _joined(
        last[:3], dtype.itemsize, len(counts), [[block, high] for block in low] + [[b] for b in rest]
    )


def _to_8_bits(body: memoryview, dtype: np.dtype) -> np.ndarray | None:
    """The reverse. None if the blocks are not cut like that, or a count is too large."""
    count, blocks, high = _HEADER.unpack_from(body)[1] // dtype.itemsize, _blocks(body), _zeros(dtype)
    low, rest = blocks[: count // _BLOCK], blocks[count // _BLOCK :]
    sizes = [4 + int.from_bytes(block[:4], "little") for block in low]
    if not (low and high) or any(bytes(block[size:]) != high for block, size in zip(low, sizes, strict=True)):
        return None
    counts, end = np.empty(count, np.uint8), len(low) * _BLOCK
    if rest:
        last = _joined(body[:3], dtype.itemsize, count - end + _BLOCK, [[low[-1]], rest])
        wide = np.frombuffer(blosc.decompress(last), dtype)[_BLOCK:]
        if wide.max() > _MOST_IN_8_BITS:
            return None
        counts[end:] = wide
    parts = [[block[:size]] for block, size in zip(low, sizes, strict=True)]
    blosc.decompress(_joined(body[:3], 1, end, parts), counts[:end])
    return counts


@cache
def _zeros(dtype: np.dtype) -> bytes:
    """What follows the lowest byte in a block whose higher bytes are all zero."""
    return b"".join(_blocks(_compressed(np.zeros(_BLOCK, np.uint8)))) * (dtype.itemsize - 1)


def _joined(kind: Any, item_size: int, count: int, blocks: list[list[Any]]) -> bytes:
    """The chunk of so many values, from its first three bytes and the parts of each block."""
    sizes = (sum(map(len, parts)) for parts in blocks)
    *starts, end = accumulate(sizes, initial=_HEADER.size + 4 * len(blocks))
    header = _HEADER.pack(bytes([*kind, item_size]), count * item_size, _BLOCK * item_size, end)
    return b"".join([header, struct.pack(f"<{len(starts)}I", *starts), *chain(*blocks)])


def _blocks(body: bytes | memoryview) -> list[Any]:
    """A chunk's compressed blocks. Empty if they are of another size, or are not split by byte."""
    (_, _, flags, item_size), size, block_size, end = _HEADER.unpack_from(body)
    copied_or_unsplit = 0x12
    if flags & copied_or_unsplit or block_size != _BLOCK * item_size:
        return []
    starts = struct.unpack_from(f"<{-(-size // block_size)}I", body, _HEADER.size)
    return [memoryview(body)[start:stop] for start, stop in pairwise([*starts, end])]
