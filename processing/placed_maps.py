"""A frame's fitted maps as points on its guide, ready to be upsampled."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flimfuse.processing import pooling, sisifus
from flimfuse.processing.lifetime.result import Maps


@dataclass(frozen=True, eq=False)
class PlacedMaps:
    """Fitted maps as (value, standard error), at ``positions`` on the ``guide``.

    NaN marks a missing sample. ``photons`` has each shot's photon image, unless it came already fitted.
    ``sums`` are then None too, and otherwise each sample's ``region_planes``. ``quality`` has the drift and
    the shots' moves. ``pooled`` has each map's samples together with those of the neighbouring frames, and
    ``shared`` their usual error through the background and the response, which pooling does not lessen.
    ``counts`` is then a coarse image of how many frames are pooled, from this ``window``.
    """

    guide: np.ndarray
    positions: np.ndarray
    maps: Maps
    photons: list[np.ndarray | None]
    sums: np.ndarray | None = None
    quality: dict[str, float] = field(default_factory=dict)
    pooled: dict[str, pooling.MapPoints] = field(default_factory=dict)
    shared: dict[str, float] = field(default_factory=dict)
    counts: np.ndarray | None = None
    window: pooling.Window | None = None

    @cached_property
    def on_grid(self) -> np.ndarray:
        """The positions, with those that a shift took off the guide moved to its edge."""
        y, x = (self.positions[..., axis].clip(0, length - 1) for axis, length in enumerate(self.guide.shape))
        return np.stack([y, x], axis=-1)

    def inside(self, name: str) -> np.ndarray:
        """A map's values, NaN for the samples that lie off the guide."""
        (y, x), (height, width) = np.moveaxis(self.positions, -1, 0), self.guide.shape
        off = (np.minimum(y, x) < -0.5) | (y > height - 0.5) | (x > width - 0.5)
        return np.where(off, np.nan, self.maps[name][0])

    def figures(self) -> dict[str, float]:
        """The ``quality``, with the number of the frame's own samples."""
        return self.quality | {"samples": int(np.count_nonzero(np.isfinite(self.inside("lifetime"))))}

    def interpolated(self) -> np.ndarray:
        """The baseline: the frame's own lifetimes, less their wildest, bilinear with the weights 1/σ²."""
        value, weight = self.inside("lifetime"), self.maps["lifetime"][1] ** -2
        value = value.clip(*np.nanpercentile(value, [1, 99]))
        total, norm = (
            sisifus.interpolate(part * weight, self.guide.shape, self.on_grid)
            for part in (value, 0 * value + 1)
        )
        return total / norm

    def points(self, name: str) -> pooling.MapPoints:
        """What a map is upsampled from."""
        return self.pooled.get(name) or pooling.MapPoints(self.inside(name), self.maps[name][1], self.on_grid)
