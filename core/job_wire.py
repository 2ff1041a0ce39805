"""Jobs and their results as messages with named arrays."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.job import ArrayGroups, Arrays, Calibrations, Job, Measurement, Outcome, Pair
from flimfuse.core.messages import CubeHeader, Done, PairHeader, Work

JOB_FORMAT = 2
_MEMORY, _WINDOW, _SUMS = "memory/", "window/", "/sums"


def pack_groups(groups: ArrayGroups, prefix: str = "") -> Arrays:
    """As arrays named ``group/name`` after the prefix."""
    return {f"{prefix}{group}/{name}": array for group in groups for name, array in groups[group].items()}


def unpack_groups(arrays: Arrays, prefix: str = "") -> ArrayGroups:
    groups: ArrayGroups = {}
    for path, array in arrays.items():
        if path.startswith(prefix):
            group, _, name = path.removeprefix(prefix).partition("/")
            groups.setdefault(group, {})[name] = array.copy()  # small parts arrive unaligned
    return groups


def pack_job(ticket: int, job: Job) -> tuple[Work, Arrays]:
    arrays = {f"exposures/{i}": exposures for i, exposures in enumerate(job.exposures)}
    arrays |= {} if job.previous is None else {"previous": job.previous}
    arrays |= pack_groups(job.memory, _MEMORY)
    arrays |= pack_groups({str(n): made.arrays for n, made in job.window.items()}, _WINDOW)
    pairs = []
    for i, pair in enumerate(job.pairs):
        arrays[f"intensity/{i}"], cube = pair.intensity, None
        if isinstance(pair.spad, Cube):  # a daemon records only photons
            arrays[f"counts/{i}"] = _narrowed(pair.spad.counts)
            timing: dict[str, Any] = {name: getattr(pair.spad, name) for name in CubeHeader.model_fields}
            cube = CubeHeader(**timing | ({"exposure_ms": None} if math.isnan(timing["exposure_ms"]) else {}))
        pairs.append(PairHeader(shift=pair.shift, camera_moved=pair.camera_moved, cube=cube))
    work = Work(
        ticket=ticket,
        frame=job.frame,
        registration=job.registration,
        pairs=tuple(pairs),
        learn=job.learn,
        window=tuple(job.window),
        quality=_known(job.window[job.frame].quality) if job.window else {},
    )
    return work, arrays


def without_held(arrays: Arrays, held: Iterable[int]) -> Arrays:
    """A worker keeps the measurements of its last window, so those of the frames ``held`` stay behind."""
    known = tuple(f"{_WINDOW}{frame}/" for frame in held)
    return {name: array for name, array in arrays.items() if not name.startswith(known)}


def unpack_job(
    work: Work, arrays: Arrays, calibrations: Calibrations, held: Mapping[int, Measurement]
) -> Job:
    sent = unpack_groups(arrays, _WINDOW)
    window = {
        n: Measurement(sent.get(str(n)) or held[n].arrays, work.quality if n == work.frame else {})
        for n in work.window
    }
    pairs = []
    for i, pair in enumerate(work.pairs):
        cube = None
        if timing := pair.cube:
            fields: dict[str, Any] = vars(timing) | {"exposure_ms": timing.exposure_ms or math.nan}
            cube = Cube(arrays[f"counts/{i}"], **fields)
        pairs.append(Pair(arrays[f"intensity/{i}"], cube, pair.shift, pair.camera_moved))
    return Job(
        pairs,
        work.registration,
        calibrations,
        tuple(array for name, array in arrays.items() if name.startswith("exposures/")),
        work.frame,
        unpack_groups(arrays, _MEMORY),
        work.learn,
        arrays.get("previous"),
        window,
    )


def pack_result(ticket: int, job: Job, result: Measurement | Outcome) -> tuple[Done, Arrays]:
    """The daemon still has the job's picture, so that goes back only if it has changed."""
    if isinstance(result, Measurement):
        arrays = result.arrays | pack_groups(result.memory, _MEMORY)
    else:
        arrays = {name: image for name, image in result.images.items() if image is not job.pairs[0].intensity}
        arrays |= {} if result.sums is None else {_SUMS: result.sums}
    return Done(ticket=ticket, quality=_known(result.quality)), arrays


def unpack_measurement(done: Done, arrays: Arrays) -> Measurement:
    own = {name: array.copy() for name, array in arrays.items() if not name.startswith(_MEMORY)}
    return Measurement(own, done.quality, unpack_groups(arrays, _MEMORY))


def unpack_outcome(done: Done, arrays: Arrays, picture: np.ndarray) -> Outcome:
    images = {name: array for name, array in arrays.items() if name != _SUMS}
    return Outcome({"intensity": picture} | images, done.quality, arrays.get(_SUMS))


def _known(quality: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in quality.items() if math.isfinite(value)}


def _narrowed(counts: np.ndarray) -> np.ndarray:
    """In the smallest type that holds them, which at video rate is a byte."""
    return counts if counts.itemsize == 1 else counts.astype(np.min_scalar_type(counts.max()), copy=False)
