"""A scene on a stage, as time passes."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.simulators.scenes import Scene

_CRAWL_WAVELENGTH_PX = 300.0
_CRAWL_AMPLITUDE_PX = 12.0
_BLUR_REACH = 3  # standard deviations
_DARK = 1e-6  # of the mean brightness
_RESPONSE, _RESPONSE_S = 0.7, 0.4  # the share of the light that a treatment moves, and how soon


@dataclass(frozen=True, eq=False)
class Specimen:
    """A scene that crawls and bleaches. Beyond its edges it continues as its mirror image.

    ``origin`` is the scene's pixel (y, x) that lies under grid point (0, 0) with the stage at rest.
    From ``treated_at_s`` on, the light of its right half passes to the first layer, as when FRET is lost.
    """

    scene: Scene
    origin: tuple[float, float] = (0.0, 0.0)
    motion_px_s: float = 0.0
    bleaching_per_s: float = 0.0
    treated_at_s: float | None = None

    def defocused(
        self, points: np.ndarray, time_s: float, shift_px: tuple[float, float], sigma_px: float
    ) -> Scene:
        """Its ``view`` under a Gaussian blur. Each layer keeps its light, and that light's mean lifetime."""
        margin = np.ceil(_BLUR_REACH * sigma_px) + 1
        first, last = np.floor(points.min(axis=(0, 1))) - margin, np.ceil(points.max(axis=(0, 1))) + margin
        grid = np.moveaxis(np.indices((last - first).astype(int), np.float32), 0, -1) + first
        sharp, (y, x) = self.view(grid, time_s, shift_px), np.moveaxis(points - first, -1, 0)

        def blurred(layers: np.ndarray) -> np.ndarray:
            return _sampled([cv2.GaussianBlur(layer, (0, 0), sigma_px) for layer in layers], y, x)

        light, lifetimes = blurred(sharp.light), _sampled(sharp.lifetimes, y, x)
        np.divide(blurred(sharp.light * sharp.lifetimes), light, out=lifetimes, where=light > _DARK)
        return Scene(light, lifetimes)

    def view(
        self, points: np.ndarray, time_s: float = 0.0, shift_px: tuple[float, float] = (0.0, 0.0)
    ) -> Scene:
        """The scene at ``points``, of shape (rows, columns, 2), with the picture moved by ``shift_px``."""
        y, x = (points[..., i] + (self.origin[i] - shift_px[i]) for i in (0, 1))
        if self.motion_px_s:
            wave, turn = 2 * np.pi / _CRAWL_WAVELENGTH_PX, self.motion_px_s * time_s / _CRAWL_AMPLITUDE_PX
            y, x = (
                y + _CRAWL_AMPLITUDE_PX * (np.sin(wave * x + turn) - np.sin(wave * x)),
                x + _CRAWL_AMPLITUDE_PX * (np.cos(wave * y + turn) - np.cos(wave * y)),
            )
        light = _sampled(self.scene.light, y, x) * np.float32(np.exp(-self.bleaching_per_s * time_s))
        if self.treated_at_s is not None and time_s > self.treated_at_s:
            share = _RESPONSE * -np.expm1((self.treated_at_s - time_s) / _RESPONSE_S)
            moved = light[1:] * np.float32(share) * (x > self.scene.light.shape[2] / 2)
            light[0], light[1:] = light[0] + moved.sum(axis=0), light[1:] - moved
        return Scene(light, _sampled(self.scene.lifetimes, y, x))


def _sampled(layers: Iterable[np.ndarray], y: np.ndarray, x: np.ndarray) -> np.ndarray:
    map_x, map_y = x.astype(np.float32), y.astype(np.float32)
    return np.stack(
        [cv2.remap(layer, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for layer in layers]
    )
