"""Tiles as one picture."""

import numpy as np

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_IMAGE_PIXELS
from flimfuse.registration.homography import shifted, warp
from flimfuse.registration.tracking import find_offset


def canvas_shape(tile_shape: tuple[int, ...], corners: np.ndarray) -> tuple[int, int]:
    """The size that holds tiles whose first pixels lie at ``corners``, none of which is negative."""
    height, width = np.rint(corners.max(axis=0) + tile_shape).astype(int).tolist()
    if height * width > MAX_IMAGE_PIXELS:
        raise FlimfuseError(
            f"The tiles span {shape_text((height, width))} pixels; the limit is {MAX_IMAGE_PIXELS:,} in all."
        )
    return height, width


def blend(
    tiles: list[np.ndarray], corners: np.ndarray, shape: tuple[int, int], pitch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The feathered mosaic, NaN between tiles, and where each tile really went.

    A stage errs by more than a pixel, so each tile is matched to those laid before it wherever they overlap.
    """
    mosaic, weights = np.full(shape, np.nan, np.float32), np.zeros(shape, np.float32)
    placed = np.array(corners, float)
    for tile, corner in zip(tiles, placed, strict=True):
        low = np.maximum(np.floor(corner - 8 * pitch), 0).astype(int)
        window = tuple(
            slice(a, int(a + n + 16 * p + 2)) for a, n, p in zip(low, tile.shape, pitch, strict=True)
        )
        view, weight = mosaic[window], weights[window]
        lattice = np.moveaxis(np.mgrid[: tile.shape[0] : 2, : tile.shape[1] : 2], 0, -1) + corner - low
        under = warp(np.ascontiguousarray(view), shifted(corner - low), tile.shape)[::2, ::2]
        overlap = np.where(np.isfinite(under), tile[::2, ::2], np.nan)
        corner += find_offset(overlap, lattice, np.ascontiguousarray(view), pitch)
        ramps = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 1.0 for n in tile.shape)
        feather = np.outer(*ramps).astype(np.float32)
        laid, share = (warp(part, shifted(low - corner), view.shape) for part in (tile, feather))
        new = np.isfinite(laid + share)
        weight[new] += share[new]
        view[new] = (
            np.nan_to_num(view[new]) + (laid[new] - np.nan_to_num(view[new])) * share[new] / weight[new]
        )
    return mosaic, placed
