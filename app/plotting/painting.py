"""Maps as coloured pixels, for the viewer and the exports alike."""

import math
from functools import cache

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap

from flimfuse.core.errors import FlimfuseError
from flimfuse.plotting.figures import COLOURS, lifetime_limits

COLOUR_MAPS = ("viridis", "plasma", "cividis", "turbo")
Limits = tuple[float, float]
_PIXELS_FOR_STATISTICS = 15_000


def colour_map(name: str) -> Colormap:
    if name not in COLOUR_MAPS:
        raise FlimfuseError(f"There is no colour map {name!r}; choose from {', '.join(COLOUR_MAPS)}.")
    return COLOURS if name == "viridis" else colormaps[name]


@cache
def colour_table(name: str) -> np.ndarray:
    """RGB bytes as (256, 3)."""
    return np.ascontiguousarray(colour_map(name)(np.linspace(0, 1, 256), bytes=True)[:, :3])


def thinned(image: np.ndarray) -> np.ndarray:
    """Enough of an image for its statistics. The step is odd, so as not to fall in with the samples."""
    step = math.isqrt(image.size // _PIXELS_FOR_STATISTICS) | 1
    return image[::step, ::step]


def choose_limits(values: np.ndarray, weight: np.ndarray, low: float | None, high: float | None) -> Limits:
    """The colour bar's ends: as given, or else those that hold most of what can be seen."""
    if low is None or high is None:
        usual = lifetime_limits(thinned(values), thinned(weight))
        low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if not -1e30 < low < high < 1e30:
        raise FlimfuseError(f"The colour bar must rise, but it would run from {low:g} to {high:g}.")
    return low, high


def paint(values: np.ndarray, limits: Limits, colours: str, weight: np.ndarray | None = None) -> np.ndarray:
    """RGB bytes. Colour is the value, brightness is ``weight`` from 0 to 1, and black is unknown."""
    low, high = limits
    levels = cv2.convertScaleAbs(np.maximum(values - np.float32(low), 0), alpha=255 / (high - low))
    known = np.isfinite(values)
    light = cv2.convertScaleAbs(known.view(np.uint8) if weight is None else weight * known, alpha=255)
    colour = cv2.applyColorMap(levels, colour_table(colours)[:, None])
    return cv2.multiply(colour, cv2.merge([light] * 3), scale=1 / 255)


def grey_limits(image: np.ndarray) -> Limits:
    """An image's dark and bright levels."""
    some = thinned(image)
    some = some[np.isfinite(some)]
    low, high = np.quantile(some, [0.001, 0.999]).tolist() if some.size else (0.0, 1.0)
    return low, high if high > low else low + max(1.0, abs(low))


def stretched(image: np.ndarray, limits: Limits | None = None) -> np.ndarray:
    """Grey bytes that rise evenly between the limits."""
    low, high = limits or grey_limits(image)
    return cv2.convertScaleAbs(
        np.fmax(image - np.float32(low), 0, dtype=np.float32), alpha=255 / (high - low)
    )
