"""Fusing two views that are in memory."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_CUBE_VALUES
from flimfuse.core.options.bigfuse import FuseOptions, Side
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.bigfuse.lighting import upright
from flimfuse.processing.bigfuse.seam import Seam, check_shapes, find_seam


@dataclass(frozen=True, eq=False)
class Fusion:
    """``fused`` has the views' shape and units, and is float32 unless their type needs float64.

    ``boundary`` is the changeover row of each column, (x,) or (z, x); if ``lit_from`` is left or right, it is
    the changeover column of each row.
    """

    fused: np.ndarray
    boundary: np.ndarray
    lit_from: Side
    _seam: Seam = field(repr=False)

    @cached_property
    def mask(self) -> np.ndarray:
        """True from where the light enters the specimen to where it leaves."""
        return np.reshape([self._seam.mask(z) for z in range(len(self._seam.surface))], self.fused.shape)


def fuse_views(top: ArrayLike, bottom: ArrayLike, *, progress: Progress = silent, **settings: Any) -> Fusion:
    """Join two registered light-sheet views, (y, x) or (z, y, x), that are lit from opposite sides.

    Each view worsens along its light's path, so each column has one changeover row w:

        fused = s · top + (1 − s) · bottom,    s = clip(½ + (w − row) / feather_px, 0, 1)

    Beyond the feather, which is a 64th of the height and at least 2 pixels unless given, a pixel equals one
    input exactly. ``lit_from`` is where the first view's light enters: top, bottom, left or right. "auto"
    takes top unless the views clearly say otherwise. ``smoothness`` multiplies the cost of a sloping
    boundary. The views may have any scale and offset, if it is the same in both. NaN is refused.

    >>> sharp = np.random.default_rng(0).random((64, 48))
    >>> upper = np.arange(64)[:, None] < 20
    >>> result = fuse_views(np.where(upper, sharp, 0.5), np.where(upper, 0.5, sharp))
    >>> round(np.median(result.boundary) + 0.5), result.lit_from
    (20, 'top')
    """
    options = FuseOptions.checked(settings, "fuse_views")
    views = real_array(top, "first view"), real_array(bottom, "second view")
    shape = views[0].shape
    check_shapes(shape, views[1].shape)
    if views[0].size > MAX_CUBE_VALUES:
        raise FlimfuseError(
            f"The views are {shape_text(shape)}; the limit in memory is {MAX_CUBE_VALUES:,} values. "
            "`flimfuse fuse` streams larger ones from disk."
        )
    first, second = (view.reshape(-1, *shape[-2:]) for view in views)
    seam = find_seam(zip(first, second, strict=True), first.shape, options, progress)
    fused = np.empty(first.shape, np.result_type(first, second, np.float32))
    boundary = np.empty((len(fused), upright(fused[0], seam.lit_from).shape[1]))
    for z in range(len(fused)):
        progress("Joining", z / len(fused))
        fused[z], _, boundary[z] = seam.join(z, first[z], second[z])
    return Fusion(fused.reshape(shape), boundary.reshape(*shape[:-2], -1), seam.lit_from, seam)
