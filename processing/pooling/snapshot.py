"""What pooling needs to know of one frame: its samples, where they were taken, and how the specimen moved.

Lengths are in SPAD pitches. A sample lies on its shot's picture at its pixel's place, plus the shifter's
move, plus the drift between the detectors.
"""

from typing import NamedTuple

import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.core.job import Arrays, Job
from flimfuse.core.stream import Memory
from flimfuse.processing.pooling.trust import trust_in
from flimfuse.registration import tracking
from flimfuse.registration.displacement import at_rest
from flimfuse.registration.flow import optical_flow, pyramid_of, thumbnail
from flimfuse.registration.layout import pixel_places
from flimfuse.registration.levels import levelled, some

_BLANK = 0.25  # the share of a thumbnail's variance from which noise is taken to be all that it shows


class Counts(NamedTuple):
    """What each of a shot's pixels counted; NaN where it has no signal."""

    photons: np.ndarray
    background: np.ndarray


class Snapshot(NamedTuple):
    """Every field is an array, so that it can travel in a measurement."""

    value: np.ndarray  # (map, shot, row, column); NaN where there is no sample
    std: np.ndarray
    trust: np.ndarray  # (shot, row, column): the share of their weight that samples have in a pool
    light: np.ndarray  # (row, column): the first shot's picture at its samples, levelled
    levels: np.ndarray  # that levelled it; NaN if the camera is blank, and the light is the photons'
    noise: np.ndarray  # the variance of its noise
    moves: np.ndarray  # (shot, 2): the shifter's
    drift: np.ndarray  # as ``tracking.match`` gives it, or zeros if not tracked
    flows: np.ndarray  # to the first shot's picture: from the previous frame's, then from each later shot's

    @classmethod
    def within(cls, arrays: Arrays) -> "Snapshot":
        return cls._make(map(arrays.__getitem__, cls._fields))


def sensor_axes(registration: Registration) -> tuple[np.ndarray, np.ndarray]:
    """The y of the sensor's rows and the x of its columns."""
    places = pixel_places(registration.layout, registration.sensor_shape)
    return places[:, 0, 0].astype(np.float32), places[0, :, 1].astype(np.float32)


def pixels_at(registration: Registration, move: np.ndarray) -> np.ndarray:
    """The sensor's pixels after a move, as (row, column, 2) in pixels of the grid."""
    (rows, columns), (dy, dx) = sensor_axes(registration), move.tolist()
    places = np.empty((len(rows), len(columns), 2), np.float32)
    places[..., 0] = (rows[:, None] + dy) * registration.factor[0]
    places[..., 1] = (columns + dx) * registration.factor[1]
    return places


def describe(
    job: Job, value: np.ndarray, std: np.ndarray, counts: list[Counts], drift_memory: Memory | None
) -> Snapshot:
    """A job's frame, from its samples and, if it has photons, each shot's ``counts``.

    Matching the photons to the picture gives the drift, if there is a ``drift_memory`` to track it in, and a
    shifter's real move. The flow between pictures gives a stage's real move and the specimen's own motion.
    """
    pairs, registration = job.pairs, job.registration
    pitch = np.array(registration.factor, float)
    small = [thumbnail(pair.intensity, registration.factor) for pair in pairs]
    soft = [tracking.softened(pair.intensity, pitch) for pair in pairs]
    flows = [at_rest(small[0].shape) if job.previous is None else optical_flow(job.previous, small[0])]
    for pair, picture in zip(pairs[1:], small[1:], strict=True):
        stage = np.subtract(pair.shift, pairs[0].shift) * pair.camera_moved
        flows.append(optical_flow(picture, small[0], stage))

    moves = np.array([(0, 0) if pair.camera_moved else pair.shift for pair in pairs], np.float32)
    first, drift, trust = pixels_at(registration, moves[0]), np.zeros(3), np.ones_like(std[0])
    if counts and drift_memory is not None and not registration.aligned:
        guess = drift_memory.get("shift", np.zeros(2))
        drift = tracking.match(counts[0].photons, first, soft[0], guess, job.glance)
        drift_memory["shift"] = np.where(np.isnan(drift[:2]), 0, drift[:2])
    for shot, (photons, background) in enumerate(counts):
        places = pixels_at(registration, moves[shot] + np.where(np.isnan(drift[:2]), 0, drift[:2]))
        if shot and not pairs[shot].camera_moved:
            miss = tracking.steadied(tracking.match(photons, places, soft[shot])[None])[0]
            moves[shot], places = moves[shot] + miss, places + miss * pitch
        trust[shot] = trust_in(photons, background, std[0, shot], soft[shot].at(places))

    pyramid = pyramid_of(small[0])
    light, levels, noise = levelled(soft[0].at(first), pyramid.levels), pyramid.levels, pyramid.noise
    if counts and (noise > _BLANK or np.ptp(some(small[0])) == 0):
        levels, (light, noise) = np.full_like(levels, np.nan), _own_light(counts[0].photons)
    return Snapshot(
        value, std, trust, light, levels, np.array([noise], np.float32), moves, drift, np.stack(flows)
    )


def _own_light(photons: np.ndarray) -> tuple[np.ndarray, float]:
    """The photon image with mean 0 and variance 1, and its noise. 2√(n + ⅜) has a noise of 1 (Anscombe)."""
    roots = 2 * np.sqrt(np.nan_to_num(photons).astype(np.float32) + np.float32(3 / 8))
    spread = max(float(roots.std()), 1)
    return (roots - roots.mean()) / spread, spread**-2
