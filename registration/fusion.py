"""Shifted shots as one cube."""

from dataclasses import replace

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.registration.layout import field_shape, pixel_places


def interleave(cubes: list[Cube], shifts: list[tuple[float, float]], layout: str) -> Cube:
    """Shots on the sensor's square grid: two of 192×128, two pitches apart, give 192×256.

    Brighter shots are thinned at random to the dimmest one's total, which keeps their counts Poisson and
    leaves no stripes from bleaching. Places that no shot covers stay zero.
    """
    offsets = np.subtract(shifts, shifts[0])
    if (offsets % 1).any():
        raise FlimfuseError("Shots a fraction of a pitch apart do not share a grid. Use the frame's .cubes.")
    sensor_shape, bins = cubes[0].counts.shape[:2], cubes[0].counts.shape[2]
    shape = field_shape(layout, sensor_shape)
    totals = [int(cube.counts.sum(dtype=np.int64)) for cube in cubes]
    fused = np.zeros((*shape, bins), np.uint32)
    rng = np.random.default_rng(0)
    for cube, offset, total in zip(cubes, offsets, totals, strict=True):
        places = (pixel_places(layout, sensor_shape) + offset).astype(int)
        inside = ((places >= 0) & (places < shape)).all(axis=-1)
        counts = cube.counts[inside]
        if total > min(totals):
            counts = rng.binomial(counts, min(totals) / total)
        fused[places[inside, 0], places[inside, 1]] += counts.astype(np.uint32)
    return replace(cubes[0], counts=fused)
