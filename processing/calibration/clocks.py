"""Each pixel's timing skew and time scale, from a reference that is the same everywhere."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from flimfuse.core.parallel import in_blocks
from flimfuse.core.threads import one_blas_thread
from flimfuse.processing.calibration.dark import HOT_RATIO
from flimfuse.processing.calibration.shrinkage import shrunk
from flimfuse.processing.lifetime.components import Assumptions
from flimfuse.processing.lifetime.first_guess import counted_decay, first_guess
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.response import peak_of
from flimfuse.processing.lifetime.search import search
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.single import SingleFit

_PEAK_SIGMAS = 5.0  # by which a pixel's pulse must stand out from its steady counts
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Clocks:
    """Flat maps of skew, time scale, signal photons, and the dark counts of pixels that the reference shows
    to be hot. The pulse is at ``centre_ns`` and ``sigma_ns`` wide. ``lifetime_ns`` is NaN unless it was a
    dye."""

    skew_ns: np.ndarray
    time_scale: np.ndarray
    photons: np.ndarray
    hot_counts: np.ndarray
    centre_ns: float
    sigma_ns: float
    lifetime_ns: float


def clocks_from_dye(sensor: Sensor) -> Clocks | None:
    """Fit each pixel's rise and its lifetime, which a fast clock lengthens. None if there is no decay."""
    with one_blas_thread():
        # Clocks that differ give the dye a spread of lifetimes, which must not pass for background.
        pixels = search(sensor, None, Assumptions(fewest=2, most=2))
        single = pixels and SingleFit(pixels)
        if single and single.delays_ns.any():  # A second look, from the clocks that the first gave.
            single = SingleFit(Pixels(sensor, single.pixels.instrument, single.delays_ns))
    if not single or not single.usable.any():
        return None
    pixels, instrument = single.pixels, single.pixels.instrument
    steady = np.maximum(pixels.background.level, pixels.survey.steady)  # so that no dark pixel passes for lit
    photons = single.usable * (sensor.totals - sensor.counted_share * steady).astype(float)
    own, usual = pixels.background.level, pixels.model
    hot_counts = (own - usual) * (pixels.background.hot & (own > HOT_RATIO * usual)) / sensor.kept
    unlit = ~single.usable & (sensor.totals > np.median(photons[single.usable]))
    hot_counts[unlit] = (sensor.totals / sensor.kept / sensor.counted_share)[unlit]
    skew = single.delays_ns.astype(float) * single.usable
    scale, lifetime = _time_scale(sensor, single, skew)
    return Clocks(skew, scale, photons, hot_counts, instrument.centre_ns, instrument.sigma_ns, lifetime)


def _time_scale(sensor: Sensor, single: SingleFit, skew: np.ndarray) -> tuple[np.ndarray, float]:
    (lifetime, error, _), usable = single.lifetime, single.usable
    typical = float(np.median(lifetime[usable]))
    stretch, noise = np.where(usable, lifetime / typical, 1.0), (error.astype(float) / typical) ** 2
    spread = 1.5 * np.median(np.abs(stretch[usable] - 1))
    ordinary = usable & ~single.pixels.background.hot & ((stretch - 1) ** 2 <= 25 * (noise + spread**2))
    if not ordinary.any():
        return np.ones(sensor.size), typical
    variance = np.where(ordinary, noise, np.inf)
    stretch = shrunk(*(image.reshape(sensor.shape) for image in (stretch, variance, skew))).ravel()
    mean = stretch[usable].mean()
    return mean / np.clip(stretch, mean / 2, mean * 2), typical * mean


def clocks_from_response(sensor: Sensor) -> Clocks | None:
    """Find each pixel's peak through a filter of the response's width. It says nothing of time scale."""
    guess = first_guess(sensor, None, counted_decay(sensor))
    if guess is None:
        return None
    lit = np.flatnonzero(sensor.totals)
    step, sigma = sensor.bin_width_ns, guess.family.sigma_ns
    edges = step * np.arange(sensor.first, sensor.stop + 1)
    skew, photons = np.zeros((2, sensor.size))

    def find_peaks(part: slice) -> None:
        counts, _ = sensor.gather(lit[part], edges)
        smooth = gaussian_filter1d(counts, max(1.0, sigma / step), mode="nearest")
        top = np.clip(smooth.argmax(axis=1), 1, len(edges) - 3)
        before, at, after = np.take_along_axis(smooth, top[:, None] + [-1, 0, 1], axis=1).T
        past = np.clip((after - before) / np.maximum(2 * (2 * at - before - after), 1e-9), -0.5, 0.5)
        skew[lit[part]] = edges[top] + step * (0.5 + past)
        photons[lit[part]] = counts.sum(axis=1) - np.median(smooth, axis=1) * counts.shape[1]

    for _ in range(2):
        in_blocks(find_peaks, len(lit), 1 + _BLOCK_VALUES // len(edges))
        lit = np.flatnonzero(photons > _PEAK_SIGMAS * np.sqrt(sensor.totals))
        if len(lit) == 0:
            return None
        centre = float(np.median(skew[lit]))
        skew[lit] -= centre
        pooled, _ = aligned_sum(sensor, lit, edges, skew[lit])
        sigma = step * peak_of(np.maximum(pooled - np.median(pooled), 0) + 1e-12)[1]
    steady = (sensor.totals - photons) / sensor.kept / sensor.counted_share
    excess = steady - np.median(steady[lit])
    hot_counts = excess * (steady > HOT_RATIO * np.median(steady[lit]) + 0.2 * np.median(photons[lit]) + 10)
    return Clocks(skew, np.ones(sensor.size), photons, hot_counts, centre, sigma, np.nan)


def aligned_sum(
    sensor: Sensor, pixels: np.ndarray, edges_ns: np.ndarray, shifts_ns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels' counts summed in common time, and the share of their light to which each bin was open."""

    def add(part: slice) -> np.ndarray:
        counts, cover = sensor.gather(pixels[part], edges_ns, shifts_ns[part])
        return np.array(
            [counts.sum(axis=0, dtype=np.float64), sensor.totals[pixels[part]].astype(float) @ cover]
        )

    counts, light = np.sum(in_blocks(add, len(pixels), 1 + _BLOCK_VALUES // len(edges_ns)), axis=0)
    return counts, light / sensor.totals[pixels].sum()
