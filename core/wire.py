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
from flimfuse.core.shared_memory import ALIGNMENT, SharedMemory

PROTOCOL_VERSION = 1
MAX_HEADER_BYTES = 2**20
MAX_PART_BYTES = 2**30
_MISMATCH = "The message's arrays do not match its header."


class _ArrayHeader(Model):
    name: str
    dtype: Literal["uint8", "uint16", "uint32", "int64", "float32", "float64"]
    shape: tuple[Annotated[int, Field(ge=0, le=MAX_PART_BYTES)], ...] = Field(max_length=4)
    shared_at: int | None = Field(None, ge=0, multiple_of=ALIGNMENT)


class _Header(Model):
    version: int = PROTOCOL_VERSION
    message: Message
    arrays: tuple[_ArrayHeader, ...] = ()


def encode(
    message: Message, arrays: Mapping[str, np.ndarray] | None = None, shared: SharedMemory | None = None
) -> list[Any]:
    """The parts to send. They share memory with the arrays, which must not change afterwards.

    Arrays that fit the room of the ``shared`` memory are copied there instead.
    """
    listed: list[dict[str, Any]] = []
    parts, room = [], shared.room if shared else range(0)
    for name, array in (arrays or {}).items():
        listed.append({"name": name, "dtype": array.dtype.name, "shape": array.shape})
        if shared and array.nbytes <= len(room):
            np.ndarray(array.shape, array.dtype, shared.whole, room.start)[...] = array
            listed[-1]["shared_at"], room = room.start, room[array.nbytes + -array.nbytes % ALIGNMENT :]
        else:
            parts.append(np.ascontiguousarray(array).data)
    header = _Header.checked({"message": message, "arrays": listed}, "Message").model_dump_json().encode()
    if len(header) > MAX_HEADER_BYTES or any(part.nbytes > MAX_PART_BYTES for part in parts):
        raise FlimfuseError("Too large to send: the limits are 1 MB of settings and 1 GB an array.")
    return [header, *parts]


def decode(parts: Sequence[Any], shared: SharedMemory | None = None) -> tuple[Message, Arrays]:
    """Check and unpack received parts, without copying them. Arrays in ``shared`` memory are only lent."""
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
    sent, arrays = [*parts[:0:-1]], {}
    for array in header.arrays:
        size = math.prod(array.shape) * np.dtype(array.dtype).itemsize
        if array.shared_at is None:
            part = sent.pop() if sent else b""
        else:
            part = shared.whole[array.shared_at :][:size] if shared else b""
        if not 0 < size == len(part):
            raise FlimfuseError(_MISMATCH)
        arrays[array.name] = np.frombuffer(part, array.dtype).reshape(array.shape)
    if sent:
        raise FlimfuseError(_MISMATCH)
    return header.message, arrays
