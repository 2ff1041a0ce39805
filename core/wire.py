"""Messages as ZeroMQ parts: one JSON header, then one raw buffer for each array. Nothing is pickled."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import ArrayGroups, Calibrations, Job, Pair
from flimfuse.core.messages import Message, PairHeader, Work
from flimfuse.core.model import Model

PROTOCOL_VERSION = 1
MAX_HEADER_BYTES = 2**20
MAX_PART_BYTES = 2**30
PRIOR = "prior/"
Arrays = dict[str, np.ndarray]


class _ArrayHeader(Model):
    name: str
    dtype: Literal["uint8", "uint16", "uint32", "float32", "float64"]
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


def pack_groups(groups: ArrayGroups, prefix: str = "") -> Arrays:
    """Calibrations or a prior, as arrays named ``group/name`` after the prefix."""
    return {f"{prefix}{group}/{name}": array for group in groups for name, array in groups[group].items()}


def unpack_groups(arrays: Arrays, prefix: str = "") -> ArrayGroups:
    groups: ArrayGroups = {}
    for path, array in arrays.items():
        if path.startswith(prefix):
            group, _, name = path.removeprefix(prefix).partition("/")
            groups.setdefault(group, {})[name] = array.copy()  # small parts arrive unaligned
    return groups


def pack_job(ticket: int, job: Job) -> tuple[Work, Arrays]:
    headers = []
    arrays = {f"exposures/{i}": exposures for i, exposures in enumerate(job.exposures)}
    arrays |= pack_groups(job.prior, PRIOR)
    for i, pair in enumerate(job.pairs):
        cube = pair.spad
        assert isinstance(cube, Cube), "a daemon records only photons"
        arrays |= {f"intensity/{i}": pair.intensity, f"counts/{i}": _narrowed(cube.counts)}
        headers.append(
            PairHeader(
                shift=pair.shift,
                camera_moved=pair.camera_moved,
                bin_width_ns=cube.bin_width_ns,
                period_ns=cube.period_ns,
                start_ns=cube.start_ns,
                gate_ns=cube.gate_ns,
                exposure_ms=None if math.isnan(cube.exposure_ms) else cube.exposure_ms,
                readouts=cube.readouts,
            )
        )
    return Work(ticket=ticket, registration=job.registration, pairs=tuple(headers)), arrays


def unpack_job(work: Work, arrays: Arrays, calibrations: Calibrations) -> Job:
    pairs = [
        Pair(
            arrays[f"intensity/{i}"],
            Cube(
                arrays[f"counts/{i}"],
                h.bin_width_ns,
                h.period_ns,
                h.exposure_ms or math.nan,
                h.readouts,
                h.start_ns,
                h.gate_ns,
            ),
            h.shift,
            h.camera_moved,
        )
        for i, h in enumerate(work.pairs)
    ]
    exposures = tuple(array for name, array in arrays.items() if name.startswith("exposures/"))
    return Job(pairs, work.registration, calibrations, exposures, unpack_groups(arrays, PRIOR))


def _narrowed(counts: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them, which at video rate is a byte."""
    return counts if counts.itemsize == 1 else counts.astype(np.min_scalar_type(counts.max()), copy=False)
