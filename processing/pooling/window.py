"""One frame among its neighbours, and all their samples as one list of points for the upsampler.

Every frame's samples are carried along the chained flows to where their tissue is now. Each age is kept or
forgotten tile by tile, and what is kept is added up by cell.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.core.job import Calibrations, Job, Pair, frozen
from flimfuse.processing.pooling import cells, changes, shots
from flimfuse.processing.pooling.batches import Carried, batched, places_of, sums_of
from flimfuse.processing.pooling.snapshot import Counts, Snapshot, describe, sensor_axes
from flimfuse.processing.pooling.staleness import Mismatch, looks_alike
from flimfuse.registration import tracking
from flimfuse.registration.displacement import composed, inverted
from flimfuse.registration.homography import aligned
from flimfuse.registration.layout import field_shape

AGES = 1, 2, 4, 8, 16  # how many frames away each age begins; the frame itself is an age of its own


class MapPoints(NamedTuple):
    """A map's samples, with their (y, x) in pixels of the output grid."""

    value: np.ndarray
    std: np.ndarray
    positions: np.ndarray


class Window:
    """Consecutive ``frames``, seen from the one at index ``own``."""

    def __init__(self, frames: list[Snapshot], own: int, registration: Registration) -> None:
        self._frames, self._own, self._registration = frames, own, registration
        self.frame = frames[own]
        self._drifts = tracking.steadied(np.array([frame.drift for frame in frames])).astype(np.float32)
        self.drift = self._drifts[own]
        self.positions = shots.positions(self.frame, self.drift, registration)
        away = np.arange(len(frames)) - own
        ages = np.sign(away) * np.searchsorted(AGES, np.abs(away), "right")
        self._ages = ages - ages[0]
        field = field_shape(registration.layout, registration.sensor_shape)
        self._edge = (field - 0.5 / np.array(registration.factor)).astype(np.float32)
        self._tiles = (self._ages[-1] + 1, *cells.tile_shape(field))

    def guide(self, pictures: list[np.ndarray]) -> np.ndarray:
        """The intensity on the output grid, from the pictures of the frame's own shots."""
        return shots.guide(self.frame, self.drift, pictures, self._registration.factor)

    def quality(self) -> dict[str, float]:
        """The drift, which is NaN if this frame could not be matched, and the later shots' moves."""
        shifts, matched, drift = {}, {}, self.frame.drift
        if drift.any():
            shifts["drift"] = np.where(np.isnan(drift[:2]), np.nan, self.drift)
            matched = {"drift_matched": float(not np.isnan(drift).any())}  # a run stores no NaN figure
        for shot, moved in enumerate(self.positions[1:] - self.positions[0], 1):
            shifts[f"shot{shot}"] = np.median(moved[::4, ::4], axis=(0, 1)) / self._registration.factor
        return matched | {
            f"{name}_{axis}_pitch": float(value)
            for name, shift in shifts.items()
            for axis, value in zip("yx", shift, strict=True)
        }

    def pool(self, picture: np.ndarray) -> tuple[list[MapPoints], np.ndarray]:
        """Each map's points, and a coarse image of how many frames they hold, given the first picture."""
        now, pitch = self._ages[self._own], np.array(self._registration.factor, np.float32)
        mismatch = Mismatch(self.frame, picture, self._registration, self._tiles)
        paths = {self._own: np.zeros_like(self.frame.flows[0])}
        paths |= dict(self._paths(-1, mismatch)) | dict(self._paths(1, mismatch))
        counts = np.bincount(self._ages[list(paths)], minlength=self._tiles[0])
        keep, points = mismatch.keep(counts, now), []
        batches = batched(self._shots(paths, self._ages, self.drift))
        for index in range(len(self.frame.value)):
            samples = self._landed(batches, index)
            sums = cells.added(samples, keep)
            # The lifetime decides for every map.
            if index == 0 and (steady := changes.unchanged(samples, sums, keep, now)).min() < 1:
                keep *= steady
                sums = cells.added(samples, keep)
            points.append(MapPoints(*cells.points(sums, pitch, np.array(picture.shape, np.float32) - 1)))
        return points, (counts[:, None, None] * keep).sum(axis=0, dtype=np.float32)

    def way_back(self, anchor: int, drift: np.ndarray, pool: MapPoints) -> np.ndarray | None:
        """The flow from the output grid to that of an earlier frame, which had this ``drift``.

        None if that ``anchor`` looked much different, or the lifetimes have changed since its ``pool``.
        """
        if not looks_alike(self._frames[anchor], self.frame):
            return None
        later = range(anchor + 1, self._own + 1)
        paths = {anchor: np.zeros_like(self.frame.flows[0])}
        for n in later:
            paths[n] = composed(inverted(self._frames[n].flows[0]), paths[n - 1])
        ages = dict.fromkeys(later, 1) | {self._own: 2}
        shots = [*self._shots({n: paths[n] for n in later}, ages, drift)]
        weight, pitch = 1 / pool.std**2, np.array(self._registration.factor, np.float32)
        sums, places = np.stack([weight, weight * pool.value]), pool.positions.T.copy() / pitch[:, None]
        before = cells.landed(0, sums, places, self._edge, self._tiles[2])
        samples, keep = [before, *self._landed(batched(shots), 0)], np.ones((3, *self._tiles[1:]), np.float32)
        if changes.unchanged(samples, cells.added(samples, keep), keep, 2, changes.CERTAIN).min() < 1:
            return None
        return paths[self._own] + (self.drift - drift)

    def _paths(self, side: int, mismatch: Mismatch) -> Iterator[tuple[int, np.ndarray]]:
        """The earlier (−1) or later (1) frames that show this place, and the flows from them to here."""
        frames, path = self._frames, np.zeros_like(self.frame.flows[0])
        sizes = np.bincount(self._ages).tolist()
        for n in range(self._own + side, len(frames) if side > 0 else -1, side):
            path = composed(inverted(frames[n].flows[0]) if side > 0 else frames[n + 1].flows[0], path)
            age = self._ages[n]
            rows = np.s_[n % sizes[age] :: sizes[age]]  # the frames of an age share out the rows
            if not mismatch.admit(frames[n], path, age, rows):
                return
            yield n, path

    def _shots(
        self, paths: dict[int, np.ndarray], ages: dict[int, int] | np.ndarray, drift: np.ndarray
    ) -> Iterator[Carried]:
        """Every shot of the frames on these paths, with its way to an output grid that has this drift."""
        drifted = drift.any()
        for n, path in paths.items():
            frame, path = self._frames[n], path - drift if drifted else path
            for shot, move in enumerate(frame.moves + self._drifts[n]):
                flow = composed(frame.flows[shot], path) if shot else path
                yield Carried(frame, shot, ages[n], move, flow)

    def _landed(self, batches: list[list[Carried]], index: int) -> list[cells.Landed]:
        """One map's samples, where their tissue is now."""
        axes, field = sensor_axes(self._registration), (self._edge, self._tiles[2])
        return [
            cells.landed(each[0].age, sums_of(each, index), places_of(each, *axes), *field)
            for each in batches
        ]


def warm_up() -> None:
    """Compile or load the kernels, on double scans of noise."""
    picture = np.random.default_rng(0).random((16, 16), np.float32)
    registration = aligned(picture.shape, "square", picture.shape)
    job = Job([Pair(picture, None)] * 2, registration, Calibrations(), previous=picture)
    samples = np.array([[picture] * 2])
    frame = Snapshot.within(
        frozen(describe(job, samples, samples, [Counts(picture, picture)] * 2, None)._asdict())
    )
    window = Window([frame] * 3, 1, registration)
    window.pool(window.guide([picture] * 2))
