"""The pixels that hold enough photons to be fitted on their own, and how far their fits are believed."""

import numpy as np

from flimfuse.processing.lifetime.binning import LOG_STEP
from flimfuse.processing.lifetime.neighbours import NEAR, belief
from flimfuse.processing.lifetime.pixels import GAUSSIAN_PHOTONS, Pixels, shows_delay
from flimfuse.processing.lifetime.scoring import OwnFit, fit_own

_CHANCE_SCATTER = 1.8  # times the noise variance, which chance passes in 1% of neighbourhoods
_MOST_SIGMAS = 5.0  # that one neighbour counts for
_LOWEST_START = 1 / 8  # of the neighbours' lifetime


def fit_bright(pixels: Pixels) -> tuple[np.ndarray, OwnFit, np.ndarray, np.ndarray, np.ndarray]:
    """The bright pixels, their unbiased fit, and three maps over all pixels.

    The first is the row of the neighbours' lifetime, or of a bright pixel's own as far as that really
    differs. The others are the delay that is left in each clock, after a scoring step, and its variance.
    """
    instrument, chosen = pixels.instrument, np.flatnonzero(pixels.bright)
    rows = instrument.row_of(pixels.nearby_ns)
    delays, variance = np.zeros((2, len(rows)), np.float32)
    photons, level, nearby = pixels.photons[chosen], pixels.background.level[chosen], rows[chosen]
    rough = np.maximum(pixels.lifetimes[chosen] / photons, _LOWEST_START * pixels.nearby_ns[chosen])
    data = (instrument, _tempered(pixels, rows), chosen)
    fit = fit_own(*data, (photons, instrument.row_of(rough), level), late=False)
    if instrument.jitter_ns:
        variance += instrument.jitter_ns**2
        if instrument.lined_up:  # The first of N photons comes about τ / N late.
            rate = pixels.survey.counts / pixels.nearby_ns * shows_delay(pixels.sensor, instrument)
            variance += 1 / (rate**2 + instrument.skew_ns**-2)
        late, reach = fit_own(*data, (fit.amplitude, fit.row, level), late=True), 2 * instrument.edge_ns
        variance[chosen] = known = 1 / (late.amplitude**2 * late.information + 1 / variance[chosen])
        delays[chosen] = step = np.clip(known * late.amplitude * late.score, -reach, reach)
        slope = late.slope * late.amplitude
        fit = fit._replace(row=late.row + slope * step, variance=fit.variance + slope**2 * known)

    # The lifetime exp(row) is biased both through the row and through its own curvature.
    bias = np.clip(LOG_STEP * fit.bias + LOG_STEP**2 * fit.variance / 2, -0.3, 1)
    fit = fit._replace(row=np.clip(fit.row - np.log1p(bias) / LOG_STEP, 0, len(instrument.table) - 1))
    fit.variance[:] /= (1 + bias.clip(0, 0.1)) ** 2  # which holds at the shorter lifetime
    if len(chosen):  # A clear difference is believed, and most of any if the neighbours differ too.
        sigmas, squares = (fit.row - nearby) / np.sqrt(fit.variance), np.zeros_like(delays)
        squares[chosen] = np.minimum(sigmas**2, _MOST_SIGMAS**2)
        scatter = np.maximum(pixels.around.mean(squares, 1, pixels.bright, NEAR)[chosen], _CHANCE_SCATTER)
        believed = np.maximum(belief(sigmas), 1 - _CHANCE_SCATTER / scatter) * (photons > GAUSSIAN_PHOTONS)
        rows[chosen] += believed * (fit.row - nearby)
    return chosen, fit, rows, delays, variance


def _tempered(pixels: Pixels, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts and cover, both scaled down in the bins that a delay d bends by d²/2 · ∂²μ/∂d² beyond noise."""
    instrument = pixels.instrument
    if not instrument.jitter_ns or instrument.lined_up:
        return pixels.counts, pixels.cover
    delay, lifetimes = min(instrument.jitter_ns, instrument.edge_ns), instrument.binning.lifetimes_ns
    early, shape, late = (instrument.shapes(lifetimes, d) for d in (-delay, 0, delay))
    excess = (((early + late) / 2 - shape) ** 2 / (shape + 1e-9)).astype(np.float32)
    scale = excess.take(np.rint(rows).astype(np.intp), axis=0)
    scale *= pixels.survey.counts[:, None]
    scale += 1
    return pixels.counts / scale, np.divide(pixels.cover, scale, out=scale)
