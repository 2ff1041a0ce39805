"""The pixels that hold enough photons to be fitted on their own, and how far their fits are believed."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.lifetime.likelihood import OwnFit, fit_own
from flimfuse.processing.lifetime.neighbours import belief
from flimfuse.processing.lifetime.pixels import NEAR, Pixels
from flimfuse.processing.lifetime.skew import shows_delay

_CHANCE_SCATTER = 1.8  # times the noise variance, which chance passes in 1% of neighbourhoods
_MOST_SIGMAS = 5.0  # that one neighbour counts for
_LOWEST_START = 1 / 8  # of the neighbours' lifetime


@dataclass(frozen=True, eq=False)
class BrightFit:
    """The ``fit`` of the pixels ``chosen``, and three maps over all pixels.

    ``rows`` is the neighbours' lifetime, or a bright pixel's own as far as that really differs.
    ``delays_ns`` are what is left of each clock's error, and ``delay_variance`` is how well that is known.
    """

    chosen: np.ndarray
    fit: OwnFit
    rows: np.ndarray
    delays_ns: np.ndarray
    delay_variance: np.ndarray


def fit_bright(pixels: Pixels) -> BrightFit:
    """Maximum likelihood from each pixel's photon sum, with a scoring step in its delay if clocks jitter."""
    instrument, chosen = pixels.instrument, np.flatnonzero(pixels.bright)
    photons, lifetimes = (sums[chosen] for sums in pixels.survey.less(pixels.background.level))
    rough = np.maximum(lifetimes / np.maximum(photons, 1), _LOWEST_START * pixels.nearby_ns[chosen])
    start = photons, instrument.row_of(rough), pixels.background.level[chosen]
    counts, cover = _tempered(pixels)
    fit, (delays, variance) = fit_own(instrument, counts, cover, chosen, start), _jitter(pixels)
    if instrument.jitter_ns:
        late = fit_own(instrument, counts, cover, chosen, (fit.amplitude, fit.row, start[2]), by_delay=True)
        variance[chosen] = 1 / (late.amplitude**2 * late.information + 1 / variance[chosen])
        reach, slope = 2 * instrument.edge_ns, late.slope * late.amplitude
        delays[chosen] = np.clip(variance[chosen] * late.amplitude * late.score, -reach, reach)
        row = np.clip(late.row + slope * delays[chosen], 0, len(instrument.table) - 1)
        fit = fit._replace(row=row, variance=fit.variance + slope**2 * variance[chosen])

    rows = instrument.row_of(pixels.nearby_ns)
    if len(chosen):
        apart = fit.row - rows[chosen]
        rows[chosen] += _believed(pixels, chosen, apart / np.sqrt(fit.variance)) * apart
    return BrightFit(chosen, fit, rows, delays, variance)


def _believed(pixels: Pixels, chosen: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """All of a difference that is clear, and most of any if the neighbours differ among themselves."""
    squares, among = np.zeros((2, pixels.sensor.size), np.float32)
    squares[chosen], among[chosen] = np.minimum(sigmas**2, _MOST_SIGMAS**2), 1
    scatter = pixels.around.others(squares, NEAR) / (pixels.around.others(among, NEAR) + 1)
    return np.maximum(belief(sigmas), 1 - _CHANCE_SCATTER / np.maximum(scatter[chosen], _CHANCE_SCATTER))


def _jitter(pixels: Pixels) -> np.ndarray:
    """The mean and variance of each pixel's delay before it is fitted."""
    instrument, prior = pixels.instrument, np.zeros((2, pixels.sensor.size), np.float32)
    prior[1] = instrument.jitter_ns**2
    if instrument.lined_up:  # The first of N photons comes about τ / N late.
        waiting = pixels.nearby_ns / np.maximum(pixels.survey.counts, 1)
        placed = shows_delay(pixels.sensor, instrument)
        prior[1] += 1 / (placed / waiting**2 + 1 / instrument.skew_ns**2)
    return prior


def _tempered(pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """Counts and cover, both scaled down in the bins that a delay d bends by d²/2 · ∂²μ/∂d² beyond noise."""
    instrument = pixels.instrument
    if not instrument.jitter_ns or instrument.lined_up:
        return pixels.counts, pixels.cover
    delay, lifetimes = min(instrument.jitter_ns, instrument.edge_ns), instrument.binning.lifetimes_ns
    early, shape, late = (instrument.shapes(lifetimes, d) for d in (-delay, 0, delay))
    excess = (((early + late) / 2 - shape) ** 2 / (shape + 1e-9)).astype(np.float32)
    rows = np.rint(instrument.row_of(pixels.nearby_ns)).astype(np.intp)
    weight = 1 / (1 + pixels.survey.counts[:, None] * excess[rows])
    return pixels.counts * weight, pixels.cover * weight
