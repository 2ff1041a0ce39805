"""The pictures of a frame that the page can ask for."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.plotting.painting import (
    Limits,
    choose_limits,
    display_weight,
    grey_limits,
    paint,
    stretched,
    thinned,
)
from flimfuse.registration.homography import no_picture, register
from flimfuse.registration.layout import field_shape
from flimfuse.storage.run.reader import StoredFrame
from flimfuse.storage.run.records import Failure
from flimfuse.viewer.source import Shown

_HISTOGRAM_BINS = 64


class Look(Model):
    """``layer`` is a result's image, or samples, overlay, camera or spad. ``shrink`` divides each side."""

    layer: str = "lifetime"
    colours: str = "viridis"
    low: float | None = None
    high: float | None = None
    weighted: bool = True
    shrink: int = 1


@dataclass(frozen=True, eq=False)
class Picture:
    """Grey or RGB bytes, and what the page must know to label them. ``shape`` is that before shrinking."""

    pixels: np.ndarray
    layer: str
    shape: tuple[int, ...]
    facts: dict[str, Any] = field(default_factory=dict)

    def encoded(self, lossless: bool) -> bytes:
        pixels = self.pixels if self.pixels.ndim == 2 else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2BGR)
        if lossless:
            return cv2.imencode(".png", pixels)[1].tobytes()
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def draw(shown: Shown, index: int, look: Look) -> Picture:
    """The layer asked for. A frame with no result shows what the camera saw, if there is one."""
    frame, results = shown.frame(index), shown.run.results
    if look.layer == "spad":
        return _photons(frame)
    if look.layer == "camera" or results is None:
        return _grey(frame.camera, "camera", look.shrink)
    if not frame.processed:
        outcome = shown.run.outcome(frame.record, results)
        note = f"This frame failed: {outcome.error}" if isinstance(outcome, Failure) else "No result yet"
        grid = results.registrations[frame.record.registration]
        seen = register(frame.camera, grid) if "camera" in shown.run.info.streams else no_picture(grid)
        return _grey(seen, "intensity", look.shrink, note=note)
    if look.layer == "intensity":
        return _grey(frame.intensity, "intensity", look.shrink)
    if look.layer in ("samples", "overlay"):
        with shown.analysing:
            return (_samples if look.layer == "samples" else _overlay)(shown, frame, look)
    return _map(frame, look)


def _map(frame: StoredFrame, look: Look) -> Picture:
    whole = frame.image(look.layer)
    values, weight = _shrunk(whole, look.shrink), display_weight(_shrunk(frame.intensity, look.shrink))
    usual = choose_limits(values, weight, None, None)
    limits = (
        usual if look.low is None or look.high is None else choose_limits(values, weight, look.low, look.high)
    )
    facts = {
        "limits": limits,
        "usual": usual,
        "histogram": _histogram(values, limits, thinned(weight) ** 2),
        "note": None if np.isfinite(values).any() else "This image has no values",
    }
    return Picture(
        paint(values, limits, look.colours, weight if look.weighted else None), look.layer, whole.shape, facts
    )


def _samples(shown: Shown, frame: StoredFrame, look: Look) -> Picture:
    """Each real sample as a square of one pitch, with nothing in between."""
    inspection, light = shown.inspect(frame.record.index), display_weight(frame.intensity)
    (y, x), known = inspection.pixels, np.isfinite(inspection.lifetimes)
    values, weight = np.full((2, *light.shape), np.nan, np.float32)
    down, across = inspection.job.registration.factor
    for dy, dx in np.ndindex(down, across):
        at = (
            (y[known] + dy - down // 2).clip(0, len(light) - 1),
            (x[known] + dx - across // 2).clip(0, light.shape[1] - 1),
        )
        values[at], weight[at] = inspection.lifetimes[known], light[y, x][known]
    limits = choose_limits(values, light, look.low, look.high)
    pixels = paint(values, limits, look.colours, np.nan_to_num(weight) if look.weighted else None)
    return Picture(pixels, "samples", light.shape)


def _overlay(shown: Shown, frame: StoredFrame, look: Look) -> Picture:
    """The camera in magenta and the SPAD array's photons in green: grey where the two agree."""
    inspection, camera = shown.inspect(frame.record.index), frame.intensity
    if "camera" not in shown.run.info.streams:
        raise FlimfuseError("The overlay needs a camera's picture, and this run has none.")
    if not inspection.shots:
        raise FlimfuseError("The overlay needs photon counts, and this run was made from a lifetime map.")
    photons = np.concatenate([shot.fit.incident_photons for shot in inspection.shots])
    dead = inspection.job.calibrations.spad.dead if inspection.job.calibrations.spad else np.zeros(1, bool)
    working = ~np.resize(dead, photons.shape)
    planes = np.zeros((3, *camera.shape), np.float32)
    at = tuple(axis[working] for axis in inspection.pixels)
    planes[0][at], planes[1][at], planes[2][at] = 1, photons[working], np.nan_to_num(camera[at])
    down, across = inspection.job.registration.factor
    # The camera is sampled and blurred as the array is, so that only a misplacement shows as colour.
    count, spad, seen = (cv2.GaussianBlur(plane, (0, 0), 0.8 * across, sigmaY=0.8 * down) for plane in planes)
    green, magenta = (stretched(part / np.maximum(count, 1e-9)) for part in (spad, seen))
    return Picture(cv2.merge([magenta, green, magenta]), "overlay", camera.shape)


def _grey(image: np.ndarray, layer: str, shrink: int, **facts: Any) -> Picture:
    small = _shrunk(image, shrink)
    limits = grey_limits(small)
    return Picture(
        stretched(small, limits), layer, image.shape, facts | {"histogram": _histogram(small, limits)}
    )


def _photons(frame: StoredFrame) -> Picture:
    """The first shot's counts, widened by ``stretch`` so that paired columns keep the specimen's shape."""
    photons, results = frame.cubes[0].counts.sum(axis=-1, dtype=np.float32), frame.run.results
    layout = results.registrations[0].layout if results else frame.run.info.settings["spad"]["layout"]
    down, across = np.floor_divide(field_shape(layout, photons.shape), photons.shape).tolist()
    limits = grey_limits(cv2.medianBlur(photons, 3))  # without the hot pixels
    pixels = stretched(photons, limits).repeat(down, axis=0).repeat(across, axis=1)
    return Picture(
        pixels, "spad", pixels.shape, {"stretch": (down, across), "histogram": _histogram(photons, limits)}
    )


def _histogram(image: np.ndarray, limits: Limits, weights: np.ndarray | None = None) -> dict[str, Any]:
    margin = (limits[1] - limits[0]) / 4
    reach = limits[0] - margin, limits[1] + margin
    counts, _ = np.histogram(thinned(image).astype(float), _HISTOGRAM_BINS, reach, weights=weights)
    return {"from": reach[0], "to": reach[1], "counts": np.rint(10 * counts).astype(int).tolist()}


def _shrunk(image: np.ndarray, shrink: int) -> np.ndarray:
    if not 1 < shrink <= min(image.shape):
        return image
    return cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
