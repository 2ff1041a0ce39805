"""Messages as ZeroMQ parts: one JSON header, then one raw buffer for each array. Nothing is pickled."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Arrays
from flimfuse.core.messages import Message
from flimfuse.core.model import Model

PROTOCOL_VERSION = 1
MAX_HEADER_BYTES = 2**20
MAX_PART_BYTES = 2**30


class _ArrayHeader(Model):
    name: str
    dtype: Literal["uint8", "uint16", "uint32", "int64", "float32", "float64"]
    shape: tuple[Annotated[int, Field(ge=0, le=MAX_PART_BYTES)], ...] = Field(max_length=4)


class _Header(Model):
    version: int = PROTOCOL_VERSION
    message: Message
    arrays: tuple[_ArrayHeader, ...] = ()


def encode(message: Message, arrays: Mapping[str, np.ndarray] | None = None) -> list[Any]:
    """The parts to send. They share memory with the arrays, which must not change afterwards."""
    arrays = arrays or {}
    listed = [
        {"name": name, "dtype": array.dtype.name, "shape": array.shape} for name, array in arrays.items()
    ]
    header = _Header.checked({"message": message, "arrays": listed}, "Message").model_dump_json().encode()
    parts = [header, *(np.ascontiguousarray(array).data for array in arrays.values())]
    if len(header) > MAX_HEADER_BYTES or any(array.nbytes > MAX_PART_BYTES for array in arrays.values()):
        raise FlimfuseError("Too large to send: the limits are 1 MB of settings and 1 GB an array.")
    return parts


def decode(parts: Sequence[Any]) -> tuple[Message, Arrays]:
    """Check and unpack received parts, without copying them."""
    if not parts or len(parts[0]) > MAX_HEADER_BYTES:
        raise FlimfuseError("The message has no header, or one over 1 MB.")
    try:
        fields = json.loads(bytes(parts[0]))
        version = fields["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise FlimfuseError("The message does not start with a flimfuse header.") from None
    if version != PROTOCOL_VERSION:
        raise FlimfuseError(
            f"The peers speak protocol {version!r:.20} and {PROTOCOL_VERSION}. "
            "Install the same flimfuse on both."
        )
    header = _Header.checked(fields, "Message")
    sizes = [math.prod(array.shape) * np.dtype(array.dtype).itemsize for array in header.arrays]
    if sizes != [len(part) for part in parts[1:]] or 0 in sizes:
        raise FlimfuseError("The message's arrays do not match its header.")
    return header.message, {
        array.name: np.frombuffer(part, array.dtype).reshape(array.shape)
        for array, part in zip(header.arrays, parts[1:], strict=True)
    }
