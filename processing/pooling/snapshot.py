"""What pooling needs to know of one frame: its samples, where they were taken, and how the specimen moved.

Lengths are in SPAD pitches. A sample lies on its shot's picture at its pixel's place, plus the shifter's
move, plus the drift between the detectors.
"""

from dataclasses import dataclass, fields

import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.core.job import Arrays, Job
from flimfuse.core.stream import Memory
from flimfuse.registration import tracking
from flimfuse.registration.displacement import at_rest
from flimfuse.registration.flow import optical_flow, thumbnail
from flimfuse.registration.layout import pixel_places
from flimfuse.registration.levels import levelled, levels_of, noise_variance
from flimfuse.registration.matching import sample


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Every field is an array, so that ``vars(frame)`` can travel in a measurement."""

    value: np.ndarray  # (map, shot, row, column); NaN where there is no sample
    std: np.ndarray
    light: np.ndarray  # (row, column): the first shot's picture at its samples, levelled
    levels: np.ndarray  # with which it was levelled
    noise: np.ndarray  # the variance of its noise
    moves: np.ndarray  # (shot, 2): the shifter's
    drift: np.ndarray  # (y, x, standard error); NaN if unmatched, and zeros if not tracked
    flows: np.ndarray  # to the first shot's picture: from the previous frame's, then from each later shot's

    @classmethod
    def within(cls, arrays: Arrays) -> "Snapshot":
        """Read-only, as arrays are off the wire, so that each kernel is compiled once."""
        return cls(*(np.broadcast_to(part := arrays[field.name], part.shape) for field in fields(cls)))


def sensor_axes(registration: Registration) -> tuple[np.ndarray, np.ndarray]:
    """The y of the sensor's rows and the x of its columns."""
    places = pixel_places(registration.layout, registration.sensor_shape)
    return places[:, 0, 0].astype(np.float32), places[0, :, 1].astype(np.float32)


def pixels_at(registration: Registration, move: np.ndarray) -> np.ndarray:
    """The sensor's pixels after a move, as (row, column, 2) in pixels of the grid."""
    axes = zip(sensor_axes(registration), move.tolist(), registration.factor, strict=True)
    return np.dstack(np.meshgrid(*((axis + by) * factor for axis, by, factor in axes), indexing="ij"))


def describe(
    job: Job, value: np.ndarray, std: np.ndarray, photons: list[np.ndarray], drift_memory: Memory | None
) -> Snapshot:
    """A job's frame, from its samples and, if it has them, its shots' photon images.

    Matching the photons to the picture gives the drift, if there is a ``drift_memory`` to track it in, and a
    shifter's real move. The flow between pictures gives a stage's real move and the specimen's own motion.
    """
    pairs, registration = job.pairs, job.registration
    pitch = np.array(registration.factor, float)
    small = thumbnail(pairs[0].intensity, registration.factor)
    soft = tracking.softened(pairs[0].intensity, pitch)
    moves = np.array([(0, 0) if pair.camera_moved else pair.shift for pair in pairs], np.float32)
    first, drift = pixels_at(registration, moves[0]), np.zeros(3)
    if photons and drift_memory is not None and not registration.aligned:
        drift = tracking.match(photons[0], first, soft, pitch, drift_memory.get("shift", (0, 0)))
        drift_memory["shift"] = np.nan_to_num(drift[:2])
    flows = [at_rest(small.shape) if job.previous is None else optical_flow(job.previous, small)]
    for shot, pair in enumerate(pairs[1:], 1):
        stage = np.subtract(pair.shift, pairs[0].shift) * pair.camera_moved
        flows.append(optical_flow(thumbnail(pair.intensity, registration.factor), small, stage))
        if photons and not pair.camera_moved:
            expected = pixels_at(registration, moves[shot] + np.nan_to_num(drift[:2]))
            moves[shot] += tracking.find_offset(photons[shot], expected, pair.intensity, pitch) / pitch
    levels = levels_of(small)
    light = levelled(sample(soft, first), levels)
    noise = np.array([noise_variance(levelled(small, levels))], np.float32)
    return Snapshot(value, std, light, levels, noise, moves, drift, np.stack(flows))
