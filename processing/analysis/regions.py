"""Regions drawn on a result, and the file that holds them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.text import read_text
from flimfuse.processing.analysis.rois import read_rois

REGIONS_FILE = "regions.json"
MOST_REGIONS = 1000

Place = Annotated[float, Field(ge=-1e6, le=1e6)]


class Region(Model):
    """A polygon. Its corners are (y, x) in pixels of the result, whose centres are whole numbers.

    It belongs to the stage ``position`` of that number, or with None to every one.
    """

    name: str = Field(max_length=200)
    corners: tuple[tuple[Place, Place], ...] = Field(min_length=3, max_length=20_000)
    position: int | None = Field(None, ge=0)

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

    regions: tuple[Region, ...] = Field((), max_length=MOST_REGIONS)


def label_layers(masks: Iterable[np.ndarray]) -> list[tuple[np.ndarray, list[int]]]:
    """Masks as label images, with the masks that each one's labels stand for. Overlaps need more images."""
    layers: list[tuple[np.ndarray, list[int]]] = []
    for number, mask in enumerate(masks):
        if not (layer := next((layer for layer in layers if not layer[0][mask].any()), None)):
            layers.append(layer := (np.zeros(mask.shape, np.uint16), list[int]()))
        layer[1].append(number)
        layer[0][mask] = len(layer[1])
    return layers


def read_regions(path: Path) -> tuple[Region, ...]:
    """From a ``regions.json``, or from ImageJ's ``.roi`` or ``.zip``."""
    if path.suffix.lower() in (".roi", ".zip"):
        return Regions.checked({"regions": read_rois(path)}, str(path)).regions
    try:
        return Regions.checked(json.loads(read_text(path)), str(path)).regions
    except json.JSONDecodeError as error:
        raise FlimfuseError(f"{path} is not valid JSON: {error}.") from None


def drawn_regions(run: Path) -> tuple[Region, ...]:
    """Those that the viewer has kept in a run's folder."""
    return read_regions(run / REGIONS_FILE) if (run / REGIONS_FILE).exists() else ()
