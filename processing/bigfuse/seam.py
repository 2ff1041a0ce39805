"""Finding the seam of a volume in one pass over its slices, and joining them along it in another."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_IMAGE_PIXELS
from flimfuse.core.options.bigfuse import FuseOptions, Side
from flimfuse.core.parallel import THREADS, in_parallel
from flimfuse.core.progress import Progress
from flimfuse.processing.bigfuse.lighting import SIDES, reversed_views, upright
from flimfuse.processing.bigfuse.surface import refined, smooth_surface
from flimfuse.processing.bigfuse.survey import SliceSurvey, survey

MIN_SIDE = 16
MAX_SLICES = 20_000
_PIXELS_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False)
class Seam:
    """Where slices of ``shape`` change over, and where their specimen is, in shares of the light's path."""

    shape: tuple[int, ...]
    lit_from: Side
    feather_px: int | None
    surface: np.ndarray
    extents: np.ndarray

    def mask(self, z: int) -> np.ndarray:
        length, lines = upright(np.broadcast_to(0, self.shape), self.lit_from).shape
        start, stop = self.extents[z][:, np.arange(lines) * self.extents.shape[2] // lines] * length
        rows = np.arange(length)[:, None] + 0.5
        return upright((rows > start) & (rows < stop), self.lit_from)

    def join(self, z: int, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
        """The fused slice, the first view's share of each pixel, and where on each line that is a half.

        The share is a linear ramp over the feather, which narrows at the image's edge so that the shares of a
        line always add up to the boundary.
        """
        fused = np.empty(self.shape, np.result_type(first, second, np.float32))
        share, reverse = np.empty(self.shape, np.float32), reversed_views(self.lit_from)
        images = fused, share, *((second, first) if reverse else (first, second))
        out, part, upper, lower = (upright(image, self.lit_from) for image in images)
        (length, lines), nodes = out.shape, np.arange(self.surface.shape[1])
        rough = np.interp((np.arange(lines) + 0.5) * len(nodes) / lines - 0.5, nodes, self.surface[z])
        edge = refined(rough * length - 0.5, upper, lower) + 0.5
        width = np.floor(2 * np.minimum(edge, length - edge)).clip(1, self.feather_px or max(2, length // 64))
        start, stop = max(int((edge - width / 2).min()), 0), min(int((edge + width / 2).max()) + 1, length)
        ramp = (0.5 + (edge - 0.5 - np.arange(start, stop)[:, None]) / width).clip(0, 1).astype(np.float32)
        out[:start], out[stop:] = upper[:start], lower[stop:]
        out[start:stop] = ramp * upper[start:stop] + (1 - ramp) * lower[start:stop]
        part[:start], part[start:stop], part[stop:] = not reverse, 1 - ramp if reverse else ramp, reverse
        return fused, share, edge - 0.5


def check_shapes(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    if first != second:
        shapes = f"{shape_text(first)} and {shape_text(second)}"
        raise FlimfuseError(f"The views have different shapes, {shapes}. Register them, pixel for pixel.")
    if len(first) not in (2, 3) or min(first[-2:]) < MIN_SIDE:
        raise FlimfuseError(
            f"A view must be (y, x) or (z, y, x), at least {MIN_SIDE} pixels high and wide, "
            f"but its shape is {shape_text(first)}."
        )
    if first[-2] * first[-1] > MAX_IMAGE_PIXELS or np.prod(first[:-2]) > MAX_SLICES:
        raise FlimfuseError(
            f"The views are {shape_text(first)}; "
            f"the limits are {MAX_SLICES:,} slices of {MAX_IMAGE_PIXELS:,} pixels."
        )


def find_seam(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]],
    shape: tuple[int, ...],
    options: FuseOptions,
    progress: Progress,
) -> Seam:
    """Survey each pair of slices of a (z, y, x) volume. Only a few are in memory at a time."""
    waiting, surveys = iter(pairs), list[SliceSurvey]()
    at_once = min(THREADS, _PIXELS_AT_ONCE // (shape[1] * shape[2])) or 1
    while batch := list(islice(waiting, at_once)):
        progress("Finding the boundary", len(surveys) / shape[0])
        surveys += in_parallel(lambda pair: survey(pair[0], pair[1], options), batch)
    likeliest = SIDES[int(np.sum([one.support for one in surveys], axis=0).argmax())]
    side = likeliest if options.lit_from == "auto" else options.lit_from
    surface = smooth_surface([one.curves[side] for one in surveys])
    extents = np.array([one.extents[side] for one in surveys])
    return Seam(shape[1:], side, options.feather_px, surface, extents)
