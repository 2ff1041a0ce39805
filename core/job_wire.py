"""Jobs and their results as messages with named arrays."""

import math
from typing import Any, NamedTuple

from flimfuse.core.cube import Cube, narrowed
from flimfuse.core.holdings import Holdings
from flimfuse.core.job import ArrayGroups, Arrays, Calibrations, Job, Measurement, Outcome, Pair, frozen
from flimfuse.core.messages import CubeHeader, Done, PairHeader, Work

JOB_FORMAT = 3
_MEMORY, _HELD, _SUMS = "memory/", "held/", "/sums"


class PackedJob(NamedTuple):
    """A job's message and ``arrays``, and the groups of arrays that a worker may have ``held`` on to."""

    work: Work
    arrays: Arrays
    held: ArrayGroups

    def sent_to(self, holdings: Holdings) -> tuple[Work, Arrays, Holdings]:
        """The message for a worker with these holdings, and its holdings afterwards."""
        spent = {_pictures(self.work.frame)} & self.held.keys() if self.work.window else ()
        later, forget = holdings.after(self.held, spent)
        arrays = self.arrays | pack_groups(holdings.missing(self.held), _HELD)
        return self.work.model_copy(update={"forget": forget}), arrays, later


def pack_groups(groups: ArrayGroups, prefix: str = "") -> Arrays:
    """As arrays named ``group/name`` after the prefix."""
    return {f"{prefix}{group}/{name}": array for group in groups for name, array in groups[group].items()}


def unpack_groups(arrays: Arrays, prefix: str = "", lent: bool = True) -> ArrayGroups:
    """Arrays that a message has ``lent`` are copied, since these outlive it."""
    groups: ArrayGroups = {}
    for path, array in arrays.items():
        if path.startswith(prefix):
            group, _, name = path.removeprefix(prefix).partition("/")
            groups.setdefault(group, {})[name] = array.copy() if lent else array
    return groups


def pack_job(ticket: int, job: Job) -> PackedJob:
    arrays = {f"exposures/{i}": exposures for i, exposures in enumerate(job.exposures)}
    arrays |= {} if job.previous is None else {"previous": job.previous}
    held = {_measurement(n): made.arrays for n, made in job.window.items()}
    if job.anchor is None:
        arrays |= pack_groups(job.memory, _MEMORY)
    else:
        held[_anchor(job.anchor)] = pack_groups(job.memory)
    pairs = []
    for i, pair in enumerate(job.pairs):
        held.setdefault(_pictures(job.frame), {})[str(i)], cube = pair.intensity, None
        if isinstance(pair.spad, Cube):  # a daemon records only photons
            arrays[f"counts/{i}"] = narrowed(pair.spad.counts)
            timing: dict[str, Any] = {name: getattr(pair.spad, name) for name in CubeHeader.model_fields}
            cube = CubeHeader(**timing | ({"exposure_ms": None} if math.isnan(timing["exposure_ms"]) else {}))
        pairs.append(PairHeader(shift=pair.shift, camera_moved=pair.camera_moved, cube=cube))
    work = Work(
        ticket=ticket,
        frame=job.frame,
        registration=job.registration,
        pairs=tuple(pairs),
        learn=job.learn,
        glance=job.glance,
        anchor=job.anchor,
        window=tuple(job.window),
        quality=_known(job.window[job.frame].quality) if job.window else {},
    )
    return PackedJob(work, arrays, held)


def unpack_job(work: Work, arrays: Arrays, calibrations: Calibrations, held: ArrayGroups) -> Job:
    """It brings ``held`` up to date."""
    for name, group in unpack_groups(arrays, _HELD).items():
        held[name] = group if name == _pictures(work.frame) else frozen(group)
    window = {
        n: Measurement(held[_measurement(n)], work.quality if n == work.frame else {}) for n in work.window
    }
    pairs = []
    for i, pair in enumerate(work.pairs):
        cube = None
        if timing := pair.cube:
            fields: dict[str, Any] = vars(timing) | {"exposure_ms": timing.exposure_ms or math.nan}
            cube = Cube(arrays[f"counts/{i}"], **fields)
        pairs.append(Pair(held[_pictures(work.frame)][str(i)], cube, pair.shift, pair.camera_moved))
    memory = unpack_groups(arrays, _MEMORY)
    memory |= {} if work.anchor is None else unpack_groups(held[_anchor(work.anchor)], lent=False)
    for name in work.forget:
        del held[name]
    return Job(
        pairs,
        work.registration,
        calibrations,
        tuple(array for name, array in arrays.items() if name.startswith("exposures/")),
        work.frame,
        memory,
        work.learn,
        arrays.get("previous"),
        window,
        work.glance,
        work.anchor,
    )


def pack_result(ticket: int, job: Job, result: Measurement | Outcome) -> tuple[Done, Arrays]:
    """The daemon still has the images that the job brought, so those go back only if they have changed."""
    if isinstance(result, Measurement):
        arrays = result.arrays
    else:
        arrays = {
            name: image for name, image in result.images.items() if image is not _brought(job).get(name)
        }
        arrays |= {} if result.sums is None else {_SUMS: result.sums}
    return Done(ticket=ticket, quality=_known(result.quality)), arrays | pack_groups(result.memory, _MEMORY)


def unpack_measurement(done: Done, arrays: Arrays) -> Measurement:
    return Measurement(_without_memory(arrays), done.quality, unpack_groups(arrays, _MEMORY))


def unpack_outcome(done: Done, arrays: Arrays, job: Job) -> Outcome:
    images = _without_memory(arrays)
    sums = images.pop(_SUMS, None)
    return Outcome(_brought(job) | images, done.quality, sums, unpack_groups(arrays, _MEMORY))


def _brought(job: Job) -> Arrays:
    return {"intensity": job.pairs[0].intensity} | job.memory.get("images", {})


def _without_memory(arrays: Arrays) -> Arrays:
    return {name: array.copy() for name, array in arrays.items() if not name.startswith(_MEMORY)}


def _known(quality: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in quality.items() if math.isfinite(value)}


def _measurement(frame: int) -> str:
    return f"measurement {frame}"


def _anchor(frame: int) -> str:
    return f"anchor {frame}"


def _pictures(frame: int) -> str:
    return f"pictures {frame}"
