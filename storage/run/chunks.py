"""A chunk's bytes: Blosc with bit shuffle and LZ4, then a CRC-32C, as Zarr's codecs define them."""

from typing import Any

import google_crc32c
import numpy as np

from flimfuse.core.codec.chunks import LEVEL, holds

CHECKSUM_BYTES = 4


def codecs(dtype: np.dtype) -> list[dict[str, Any]]:
    """The same in the words of an array's metadata."""
    how = {"cname": "lz4", "clevel": LEVEL, "shuffle": "bitshuffle", "typesize": dtype.itemsize}
    return [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": how | {"blocksize": 0}},
        {"name": "crc32c"},
    ]


def checksum_of(body: np.ndarray) -> bytes:
    """The bytes that follow a chunk."""
    return google_crc32c.value(body).to_bytes(CHECKSUM_BYTES, "little")  # type: ignore[arg-type]


def is_sound(body: np.ndarray, checksum: bytes, size: int) -> bool:
    """Whether a chunk is as it was written, and holds so many bytes."""
    return checksum == checksum_of(body) and holds(body, size)
