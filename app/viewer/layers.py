"""The pictures of a frame that the page can ask for."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.stream import reach
from flimfuse.plotting.painting import (
    Limits,
    choose_limits,
    display_weight,
    grey_limits,
    paint,
    stretched,
    thinned,
)
from flimfuse.storage.run.reader import StoredFrame
from flimfuse.viewer.planes import RAW, Plane, plane_of
from flimfuse.viewer.shown import Shown

_HISTOGRAM_BINS = 64
_GREY = ("intensity", "unprocessed", *RAW)


class Look(Model):
    """``layer`` is a result's image, or samples, pooled, overlay, camera or spad.

    ``ranges`` are the colour bar's ends for each layer that has them set. ``shrink`` divides each side.
    """

    layer: str = "lifetime"
    colours: str = "viridis"
    ranges: dict[str, Limits] = Field(default_factory=dict)
    shading: bool = True
    exposure: int = Field(0, ge=0)
    shrink: int = 1


@dataclass(frozen=True, eq=False)
class Picture:
    """Grey or RGB bytes, and what the page must know to label them."""

    pixels: np.ndarray
    facts: dict[str, Any]

    def encoded(self, lossless: bool) -> bytes:
        pixels = self.pixels if self.pixels.ndim == 2 else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2BGR)
        if lossless:
            return cv2.imencode(".png", pixels)[1].tobytes()
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def draw(shown: Shown, index: int, look: Look) -> Picture:
    frame = shown.frame(index)
    if look.layer in ("samples", "overlay") and frame.processed and not frame.record.camera_only:
        with shown.analysing:
            return (_samples if look.layer == "samples" else _overlay)(shown, frame, look)
    plane = plane_of(frame, look.layer, look.exposure)
    values, grey = _shrunk(plane.values, look.shrink), plane.layer in _GREY
    shaded = not grey and plane.layer != "pooled" and not frame.run.camera_only
    weight = display_weight(_shrunk(frame.intensity, look.shrink)) if shaded else None
    usual = _usual_limits(plane, values, weight, frame)
    limits = choose_limits(values, values, *look.ranges.get(plane.layer, usual))
    if grey:
        pixels = stretched(values, limits).repeat(plane.stretch[0], axis=0).repeat(plane.stretch[1], axis=1)
    else:
        pixels = paint(values, limits, look.colours, weight if look.shading else None)
    facts = {name: value for name, value in plane._asdict().items() if name != "values"}
    facts |= {
        "shape": np.multiply(plane.values.shape, plane.stretch).tolist(),
        "grey": grey,
        "shaded": shaded,
    }
    facts |= {"limits": limits, "usual": usual, "histogram": _histogram(values, limits, weight)}
    facts |= (
        {} if np.isfinite(values).any() else {"usual": None, "note": plane.note or "This image has no values"}
    )
    return Picture(pixels, facts)


def _usual_limits(plane: Plane, values: np.ndarray, weight: np.ndarray | None, frame: StoredFrame) -> Limits:
    if plane.layer == "pooled":
        assert frame.run.results
        return 0.0, max(2.0, 1.0 + sum(reach(frame.run.results.recipe)))
    if weight is not None:
        return choose_limits(values, weight, None, None)
    return grey_limits(cv2.medianBlur(values, 3) if plane.layer == "spad" else values)  # without hot pixels


def _samples(shown: Shown, frame: StoredFrame, look: Look) -> Picture:
    """Each real sample as a square of one pitch, with nothing in between."""
    inspection, light = shown.inspect(frame.record.index), display_weight(frame.intensity)
    (y, x), known = inspection.pixels, np.isfinite(inspection.lifetimes)
    values, weight = np.full((2, *light.shape), np.nan, np.float32)
    down, across = inspection.job.registration.factor
    if (down, across) == (1, 1):  # a mosaic's samples bring their own places
        steps = [
            np.abs(np.diff(at, axis=axis)).ravel() for axis, at in enumerate((y, x)) if at.shape[axis] > 1
        ]
        down = across = max(1, round(min((np.median(step) for step in steps), default=1)))
    for dy, dx in np.ndindex(down, across):
        at = (
            (y[known] + dy - down // 2).clip(0, len(light) - 1),
            (x[known] + dx - across // 2).clip(0, light.shape[1] - 1),
        )
        values[at], weight[at] = inspection.lifetimes[known], light[y, x][known]
    limits = choose_limits(values, light, *look.ranges.get("lifetime", (None, None)))
    pixels = paint(values, limits, look.colours, np.nan_to_num(weight) if look.shading else None)
    return Picture(pixels, {"layer": "samples", "shape": light.shape})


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
    return Picture(cv2.merge([magenta, green, magenta]), {"layer": "overlay", "shape": camera.shape})


def _histogram(image: np.ndarray, limits: Limits, weight: np.ndarray | None) -> dict[str, Any]:
    """Pixels count by their brightness on the screen."""
    margin = (limits[1] - limits[0]) / 4
    span, weights = (limits[0] - margin, limits[1] + margin), None if weight is None else thinned(weight) ** 2
    counts, _ = np.histogram(thinned(image).astype(float), _HISTOGRAM_BINS, span, weights=weights)
    return {"from": span[0], "to": span[1], "counts": np.rint(10 * counts).astype(int).tolist()}


def _shrunk(image: np.ndarray, shrink: int) -> np.ndarray:
    if not 1 < shrink <= min(image.shape):
        return image
    return cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
