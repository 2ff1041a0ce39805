"""Between a rig's samples, the square lattice that SRI-Net needs, and the output grid."""

from collections.abc import Iterator

import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.registration.homography import warp
from flimfuse.registration.layout import field_shape, grid_shape

_MARGIN = 8  # fine pixels: the grid ends up to a pitch past the last sample's centre


def lattices(
    planes: np.ndarray, positions: np.ndarray, registration: Registration, shots: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each lattice's (y, x) offset in pitches, and the samples' (plane, row, column) values on it.

    Shots that are whole pitches apart, as a FLIMera's two are, share a lattice. A shot that falls between the
    pixels has its own. Each sample goes to its nearest place, and a place with none is NaN.
    """
    field = field_shape(registration.layout, registration.sensor_shape)
    places = (positions / registration.factor).reshape(shots, -1, 2)
    turns = np.angle(np.exp(2j * np.pi * places).mean(axis=1))
    offsets, planes = np.rint(turns / np.pi) % 2 / 2, planes.reshape(len(planes), shots, -1)
    for offset in np.unique(offsets, axis=0):
        chosen = (offsets == offset).all(axis=1)
        y, x = np.rint(places[chosen] - offset).reshape(-1, 2).T.astype(int)
        values = planes[:, chosen].reshape(len(planes), -1)
        inside = (y >= 0) & (y < field[0]) & (x >= 0) & (x < field[1])
        lattice = np.full((len(planes), *field), np.nan, np.float32)
        for kept in (inside, inside & np.isfinite(values[0])):  # a missing sample hides no other
            lattice[:, y[kept], x[kept]] = values[:, kept]
        yield offset, lattice


def on_grid(fine: np.ndarray, offset: np.ndarray, registration: Registration, centred: bool) -> np.ndarray:
    """An enlarged lattice on the output grid.

    If ``centred``, its first pixel is on the centre of the first SPAD pixel, and otherwise in its corner.
    """
    shape, pitch = grid_shape(registration), np.array(registration.factor)
    if fine.shape == shape and not centred and not offset.any():
        return fine
    scale = np.divide(fine.shape, shape)
    start = ((0.5 if centred else 0.5 / pitch) - offset) * scale * pitch - 0.5 + _MARGIN
    matrix = np.array([[scale[0], 0, start[0]], [0, scale[1], start[1]], [0, 0, 1]])
    return warp(np.pad(fine, _MARGIN, mode="edge"), matrix, shape)


def combined(views: np.ndarray) -> np.ndarray:
    """The mean of (view, plane, y, x), weighted by the errors in plane 1. Those are not independent."""
    if len(views) == 1:
        return views[0]
    weights = np.nan_to_num(views[:, 1:2].astype(np.float64) ** -2)
    with np.errstate(invalid="ignore"):
        return ((np.nan_to_num(views) * weights).sum(axis=0) / weights.sum(axis=0)).astype(np.float32)
