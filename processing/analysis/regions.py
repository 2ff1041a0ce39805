"""Regions drawn on a result, and their mean lifetimes with errors that allow for correlated pixels."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.text import read_text
from flimfuse.storage.run.reader import StoredFrame

REGIONS_FILE = "regions.json"
SHARED_VARIANCE = 0.4
"""The share of a pixel's error variance that its whole region has in common. Set on simulated scenes."""

Place = Annotated[float, Field(ge=-1e6, le=1e6)]


class Region(Model):
    """A polygon. Its corners are (y, x) in pixels of the result, whose centres are whole numbers."""

    name: str = Field(max_length=200)
    corners: tuple[tuple[Place, Place], ...] = Field(min_length=3, max_length=2000)

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """The pixels whose centres lie inside: those with an odd number of edges to their left."""
        start = np.array(self.corners)
        end, rows = np.roll(start, -1, axis=0), np.arange(shape[0])[:, None]
        row, edge = np.nonzero((start[:, 0] <= rows) != (end[:, 0] <= rows))
        (y0, x0), (y1, x1) = start[edge].T, end[edge].T
        column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).clip(0, shape[1]).astype(int)
        crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
        np.add.at(crossings, (row, column), 1)
        return (np.cumsum(crossings[:, :-1], axis=1, dtype=np.uint8) & 1).astype(bool)


class Regions(Model):
    """The content of a ``regions.json``."""

    regions: tuple[Region, ...] = Field((), max_length=100)


def read_regions(path: Path) -> tuple[Region, ...]:
    try:
        return Regions.checked(json.loads(read_text(path)), str(path)).regions
    except json.JSONDecodeError as error:
        raise FlimfuseError(f"{path} is not valid JSON: {error}.") from None


def drawn_regions(run: Path) -> tuple[Region, ...]:
    """Those that the viewer has kept in a run's folder."""
    return read_regions(run / REGIONS_FILE) if (run / REGIONS_FILE).exists() else ()


@dataclass(frozen=True)
class RegionMean:
    """Over the ``pixels`` that have a lifetime. ``lifetime`` is weighted by the intensity."""

    pixels: int
    intensity: float
    lifetime: float
    lifetime_std: float


def region_mean(
    intensity: np.ndarray,
    lifetime: np.ndarray,
    lifetime_std: np.ndarray,
    mask: np.ndarray,
    pitch: tuple[int, int],
) -> RegionMean:
    """The mean Σ wτ, with weights w that follow the intensity, and its standard error.

    The variance is Σ wσ · w'σ' · ρ over all pairs of pixels. Pixels d SPAD pitches apart come from the same
    samples, and all share one response, background and prior: ρ = c + (1 − c) exp(−d² / 2), with
    c = ``SHARED_VARIANCE``. ``pitch`` is in pixels, (y, x). The error is NaN if the image has none.
    """
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    inside = mask[box] & np.isfinite(lifetime[box]) & np.isfinite(intensity[box])
    light = np.where(inside, np.maximum(intensity[box], 0), 0).astype(float)
    if not light.sum():
        return RegionMean(int(inside.sum()), math.nan, math.nan, math.nan)
    weight = light / light.sum()
    error = weight * np.where(inside, lifetime_std[box], 0)
    down, across = (np.exp(-0.5 * (np.arange(-4 * step, 4 * step + 1) / step) ** 2) for step in pitch)
    nearby = cv2.sepFilter2D(error, -1, across, down, borderType=cv2.BORDER_CONSTANT)
    variance = SHARED_VARIANCE * error.sum() ** 2 + (1 - SHARED_VARIANCE) * np.sum(error * nearby)
    mean = float(np.sum(weight[inside] * lifetime[box][inside]))
    return RegionMean(int(inside.sum()), float(intensity[box][inside].mean()), mean, math.sqrt(variance))


def frame_means(frame: StoredFrame, masks: list[np.ndarray]) -> list[RegionMean]:
    """The mean of each mask in a stored frame."""
    images = frame.intensity, frame.lifetime, frame.lifetime_std
    assert frame.run.results
    pitch = frame.run.results.registrations[0].factor
    return [region_mean(*images, mask, pitch) for mask in masks]
