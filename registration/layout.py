"""Where a sensor's pixels sit on a square grid, in pitches."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.geometry import Registration

FLIMERA_SHAPE = (192, 128)


def paired_axis(sensor_shape: tuple[int, int]) -> int:
    """The axis along which a FLIMera's pixels come in pairs: its shorter one, however the file is turned."""
    return int(sensor_shape[1] <= sensor_shape[0])


def to_pitches(pixels: ArrayLike, layout: str, sensor_shape: tuple[int, int]) -> np.ndarray:
    """Places (..., 2) in the SPAD image, as places on the square grid.

    A FLIMera's columns 0, 1, 2, 3 sit at 0, 1, 4, 5. A place between two columns lies in proportion between
    them.
    """
    places = np.array(pixels, float)
    if layout == "flimera":
        pair, within = np.divmod(places[..., paired_axis(sensor_shape)], 2)
        places[..., paired_axis(sensor_shape)] = 4 * pair + np.where(within > 1, 3 * within - 2, within)
    return places


@lru_cache(maxsize=2)
def pixel_places(layout: str, sensor_shape: tuple[int, int]) -> np.ndarray:
    """Every pixel's (y, x) in pitches, as a read-only (rows, columns, 2)."""
    places = to_pitches(np.stack(list(np.indices(sensor_shape)), -1), layout, sensor_shape)
    places.flags.writeable = False
    return places


def field_shape(layout: str, sensor_shape: tuple[int, int]) -> tuple[int, int]:
    """The square grid's size in pitches, dead strips included."""
    shape = list(sensor_shape)
    if layout == "flimera":
        shape[paired_axis(sensor_shape)] *= 2
    return shape[0], shape[1]


def double_scan_shifts(layout: str, sensor_shape: tuple[int, int]) -> tuple[tuple[float, float], ...]:
    """The two shots that fill a FLIMera's dead strips, or that fall between the pixels of a square array."""
    if layout == "flimera":
        return (0.0, 0.0), ((0.0, 2.0) if paired_axis(sensor_shape) else (2.0, 0.0))
    return (0.0, 0.0), (0.5, 0.5)


def grid_shape(registration: Registration) -> tuple[int, int]:
    """The size of the output images."""
    height, width = field_shape(registration.layout, registration.sensor_shape)
    return height * registration.factor[0], width * registration.factor[1]


def sample_positions(registration: Registration) -> np.ndarray:
    """Every SPAD pixel's (y, x) on the output grid, as (rows, columns, 2)."""
    return pixel_places(registration.layout, registration.sensor_shape) * registration.factor
