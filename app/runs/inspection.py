"""What lies behind a stored frame's images: its real samples, their decays and its phasors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from flimfuse.acquisition.jobs import Jobs
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Job
from flimfuse.core.settings import Recipe
from flimfuse.processing.analysis.decays import Decay, FittedShot, pooled_decay
from flimfuse.processing.analysis.means import OwnPhotons, RegionMeans
from flimfuse.processing.analysis.regions import label_layers
from flimfuse.processing.photon_sums import from_stored
from flimfuse.processing.pipeline import own_samples, upsample_samples
from flimfuse.processing.placed_maps import PlacedMaps
from flimfuse.storage.run.reader import StoredFrame

PHASOR = ("phasor_g", "phasor_s")


@dataclass(frozen=True)
class RegionMean:
    """One region's item of ``RegionMeans``. For another map, ``lifetime`` is that map's value."""

    samples: int
    lifetime: float
    lifetime_std: float
    photon_std: float


class Inspection:
    """What is not stored is worked out again from the raw data when it is first asked for."""

    def __init__(self, frame: StoredFrame) -> None:
        if frame.run.results is None:
            raise FlimfuseError(f"{frame.run.path} holds raw data only.")
        self.frame, self.results = frame, frame.run.results

    @cached_property
    def job(self) -> Job:
        if self.frame.run.info.streams.keys() == {"camera"}:
            raise FlimfuseError(f"{self.frame.run.path} comes from a camera alone, and has no lifetimes.")
        if self.frame.record.camera_only:
            raise FlimfuseError(
                f"The channel {self.frame.channel} is the camera's alone, and has no lifetimes."
            )
        return Jobs(self.frame.run, self.results).alone(self.frame.record)

    @cached_property
    def samples(self) -> PlacedMaps:
        return self._measured(self.results.recipe)

    @cached_property
    def own_photons(self) -> OwnPhotons:
        """As stored with the result, if it has them."""
        registration = self.results.registrations[self.frame.record.registration]
        if (sums := self.frame.sums) is not None:
            return OwnPhotons.from_planes(*from_stored(sums, registration), self.results.shape)
        samples = self.samples
        if samples.sums is not None:
            return OwnPhotons.from_planes(samples.sums, samples.positions, self.results.shape)
        return OwnPhotons.from_map(*samples.maps["lifetime"], samples.positions, samples.guide)

    @cached_property
    def intensity(self) -> np.ndarray:
        return self.frame.intensity

    @property
    def maps(self) -> list[str]:
        """The run's maps, beginning with the lifetime; none from a camera alone."""
        return list(takewhile(self.results.outputs.__contains__, self.results.recipe.upsampled))

    @cached_property
    def pictures(self) -> dict[str, np.ndarray]:
        """This frame's maps; none in a camera-only channel."""
        return {} if self.frame.record.camera_only else {name: self.frame.image(name) for name in self.maps}

    def label_means(self, labels: np.ndarray, count: int) -> dict[str, RegionMeans]:
        """Each map's means in the labels 1 to ``count`` of an image."""
        if not self.pictures:
            return dict.fromkeys(self.maps, RegionMeans(np.zeros(count, int), *np.full((3, count), np.nan)))
        pitch = self.results.registrations[self.frame.record.registration].factor
        means = self.own_photons.means(labels, count, self.intensity, list(self.pictures.values()), pitch)
        return dict(zip(self.pictures, means, strict=True))

    def means(self, masks: Iterable[np.ndarray], name: str = "lifetime") -> list[RegionMean]:
        """The lifetime, or another map, in each mask of the image."""
        found = dict[int, RegionMean]()
        for labels, members in label_layers(masks):
            figures = (part.tolist() for part in self.label_means(labels, len(members))[name])
            found |= dict(zip(members, map(RegionMean, *figures), strict=True))
        return [found[number] for number in range(len(found))]

    @cached_property
    def lifetimes(self) -> np.ndarray:
        """Each sample's own lifetime; NaN for one that is dead, dark or off the image."""
        return self.samples.inside("lifetime")

    @cached_property
    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and column of the image's pixel under each sample."""
        y, x = np.moveaxis(np.floor(self.samples.on_grid + 0.5).astype(int), -1, 0)
        return y, x

    @cached_property
    def shots(self) -> list[FittedShot]:
        """Empty for a run that was made from a lifetime map."""
        cubes = [pair.spad for pair in self.job.pairs if isinstance(pair.spad, Cube)]
        return [FittedShot(cube, self.job.calibrations, self.results.recipe) for cube in cubes]

    def within(self, mask: np.ndarray) -> np.ndarray:
        """Marks the samples with a lifetime that lie in a mask of the image."""
        return self.own_photons.within(mask)

    def nearest(self, y: float, x: float, count: int) -> np.ndarray:
        """Marks the ``count`` samples with a lifetime that lie closest to a place on the image."""
        distance = np.linalg.norm(self.samples.on_grid - (y, x), axis=-1)
        known = np.isfinite(self.lifetimes)
        chosen = np.zeros(known.shape, bool)
        chosen.flat[np.argsort(np.where(known, distance, np.inf), axis=None)[:count]] = True
        return chosen & known

    def decay(self, chosen: np.ndarray) -> Decay | None:
        """The pooled photons of some samples, and their fit. None if they have no photons."""
        return pooled_decay(self.shots, chosen) if self.shots else None

    @cached_property
    def phasor(self) -> tuple[np.ndarray, np.ndarray]:
        """The calibrated (g, s) at the laser's frequency: as stored, or else upsampled by ``live``."""
        recipe = self.results.recipe
        if set(PHASOR) <= set(recipe.maps) and self.frame.processed and not self.frame.record.camera_only:
            return self.frame.image(PHASOR[0]), self.frame.image(PHASOR[1])
        if not isinstance(cube := self.job.pairs[0].spad, Cube) or cube.gate_ns is not None:
            raise FlimfuseError("Phasors need photon histograms, and this run has none.")
        recipe = Recipe(
            method="phasor", maps=PHASOR, exclude_bins=recipe.exclude_bins, track_drift=recipe.track_drift
        )
        images = upsample_samples(self._measured(recipe), recipe).images
        return images[PHASOR[0]], images[PHASOR[1]]

    def _measured(self, recipe: Recipe) -> PlacedMaps:
        """With no camera, the result's intensity is the guide, and a sample lies amid its pixels."""
        samples = own_samples(self.job, recipe)
        if "camera" in self.frame.run.info.streams:
            return samples
        middle = (np.array(self.job.registration.factor) - 1) / 2
        return replace(samples, guide=self.frame.intensity, positions=samples.positions + middle)
