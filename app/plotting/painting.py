"""Maps as coloured pixels, for figures, the viewer and the exports alike."""

import math
from functools import cache

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap

from flimfuse.core.errors import FlimfuseError

COLOUR_MAPS = ("viridis", "plasma", "cividis", "turbo")
Limits = tuple[float, float]
_PIXELS_FOR_STATISTICS = 15_000
# Viridis without its darkest end, which could not be told from dim pixels.
_VIRIDIS = LinearSegmentedColormap.from_list("lifetime", colormaps["viridis"](np.linspace(0.15, 1, 256)))


def colour_map(name: str = "viridis") -> Colormap:
    if name not in COLOUR_MAPS:
        raise FlimfuseError(f"There is no colour map {name!r}; choose from {', '.join(COLOUR_MAPS)}.")
    return _VIRIDIS if name == "viridis" else colormaps[name]


@cache
def colour_table(name: str) -> np.ndarray:
    """RGB bytes as (256, 3)."""
    return np.ascontiguousarray(colour_map(name)(np.linspace(0, 1, 256), bytes=True)[:, :3])


def thinned(image: np.ndarray) -> np.ndarray:
    """Enough of an image for its statistics. The step is odd, so as not to fall in with the samples."""
    step = math.isqrt(image.size // _PIXELS_FOR_STATISTICS) | 1
    return image[::step, ::step]


def display_weight(intensity: np.ndarray) -> np.ndarray:
    """The intensity from 0 to 1, equalised by CLAHE so that dim structures show beside bright ones."""
    known = intensity[np.isfinite(intensity)]
    low, high = np.quantile(known[:: known.size // 100_000 + 1], [0.001, 0.999]) if known.size else (0, 0)
    if high <= low:
        return np.ones(intensity.shape, np.float32)
    black = low - np.clip(3 * low - high, 0, abs(low))  # an even picture must not become its noise
    scaled = np.clip((np.nan_to_num(intensity, nan=black) - black) / (high - black), 0, 1) ** 0.7
    return cv2.createCLAHE(1.5, (4, 4)).apply((255 * scaled).astype(np.uint8)) / np.float32(255)


def _seen_limits(values: np.ndarray, weight: np.ndarray) -> Limits:
    """The range that holds 98% of what can be seen, widened to a tenth of its top."""
    known = np.isfinite(values)
    if not known.any():
        return 0.0, 1.0
    weights = weight[known] ** 2 + 1e-6
    low, high = np.quantile(values[known], [0.01, 0.99], weights=weights, method="inverted_cdf")
    margin = max(0.0, 0.1 * abs(high) + 1e-6 - (high - low)) / 2
    return float(low - margin), float(high + margin)


def choose_limits(values: np.ndarray, weight: np.ndarray, low: float | None, high: float | None) -> Limits:
    """The colour bar's ends: as given, or else those that hold most of what can be seen."""
    if low is None or high is None:
        usual = _seen_limits(thinned(values), thinned(weight))
        low, high = usual[0] if low is None else low, usual[1] if high is None else high
    return rising(low, high)


def rising(low: float, high: float) -> Limits:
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
