"""A chunk's bytes: Blosc with bit shuffle and LZ4, then a CRC-32C, as Zarr's codecs define them."""

import struct
from itertools import pairwise
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from flimfuse.core.errors import FlimfuseError

blosc.use_threads = False  # chunks have a thread each, and Blosc's own would put blocks out of order

_LEVEL = 5
_BLOCK = 2**17  # the values that Blosc puts in a block at this level, whatever their type
_HEADER = struct.Struct("<4s3I")  # versions, flags and item size; the bytes held, in a block, and in all


def codecs(dtype: np.dtype) -> list[dict[str, Any]]:
    """The same in the words of an array's metadata."""
    how = {"cname": "lz4", "clevel": _LEVEL, "shuffle": "bitshuffle", "typesize": dtype.itemsize}
    return [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": how | {"blocksize": 0}},
        {"name": "crc32c"},
    ]


def encode(values: np.ndarray, dtype: np.dtype) -> tuple[bytes, bytes]:
    """The chunk that holds these values as ``dtype``, and the checksum that follows it."""
    if (size := values.size * dtype.itemsize) > blosc.MAX_BUFFERSIZE:
        raise FlimfuseError(
            f"One time point would take {size / 2**30:.1f} GiB as {dtype}; a run holds under 2."
        )
    narrow = dtype.kind == "u" and dtype.itemsize > 1 and values.ndim == 4 and values.size >= 2 * _BLOCK
    if narrow and (values.dtype == np.uint8 or values.max() <= np.iinfo(np.uint8).max):
        body = _from_8_bits(values.astype(np.uint8, copy=False).ravel(), dtype)
    else:
        body = None
    body = body or _compressed(np.ascontiguousarray(values, dtype))
    return body, _checksum(body)


def is_sound(body: np.ndarray, checksum: bytes, size: int) -> bool:
    """Whether a chunk is as it was written, and holds so many bytes."""
    return (
        len(body) >= _HEADER.size
        and checksum == _checksum(body)
        and _HEADER.unpack_from(body.data)[1] == size
    )


def decode(body: memoryview, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The values of a sound chunk."""
    values = np.empty(shape, dtype)
    blosc.decompress(body, values.reshape(-1))
    return values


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
    pieces = _compressed(counts[:end]), _compressed(np.zeros(_BLOCK, np.uint8)), last
    low, zeros, rest = map(_blocks, pieces)
    if not (low and zeros and rest):
        return None
    high = bytes(zeros[0]) * (dtype.itemsize - 1)
    sizes = [len(block) + len(high) for block in low] + [*map(len, rest)]
    starts = np.cumsum([_HEADER.size + 4 * len(sizes), *sizes], dtype="<u4")
    header = _HEADER.pack(last[:4], len(counts) * dtype.itemsize, _BLOCK * dtype.itemsize, starts[-1])
    return b"".join(
        [header, starts[:-1].tobytes(), *(part for block in low for part in (block, high)), *rest]
    )


def _blocks(body: bytes) -> list[Any]:
    """A chunk's compressed blocks. Empty if they are of another size, or are not split by byte."""
    (_, _, flags, item_size), size, block_size, end = _HEADER.unpack_from(body)
    copied_or_unsplit = 0x12
    if flags & copied_or_unsplit or block_size != _BLOCK * item_size:
        return []
    starts = struct.unpack_from(f"<{-(-size // block_size)}I", body, _HEADER.size)
    return [memoryview(body)[start:stop] for start, stop in pairwise([*starts, end])]
