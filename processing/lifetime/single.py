"""One exponential in every pixel by maximum likelihood: the default method, and the start of all others."""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.core.parallel import in_blocks
from flimfuse.core.progress import Progress, silent
from flimfuse.core.stream import Memory
from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.first_guess import first_guess
from flimfuse.processing.lifetime.hot_pixels import suspect_pixels
from flimfuse.processing.lifetime.instrument import DARK, Instrument
from flimfuse.processing.lifetime.pixels import Pixels, fit_pixels
from flimfuse.processing.lifetime.pooling import fit_instrument
from flimfuse.processing.lifetime.recall import recalled, remembered
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.lifetime.screening import lit_pixels
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.tables import BINS, LOG_STEP

BLOCK = 6144
_WORST_HOT_ERROR = 0.25
_DARK_DRIFT = 0.05


@dataclass(frozen=True, eq=False)
class SingleFit:
    """The pixels ``lit`` as ``found``. Only the ``usable`` ones have a signal that fixes a lifetime."""

    instrument: Instrument
    lit: np.ndarray
    found: Pixels
    photons: np.ndarray
    usable: np.ndarray


def fit_single(
    sensor: Sensor,
    response: Response | None,
    align_irf: bool,
    keep_counts: bool,
    memory: Memory,
    progress: Progress = silent,
) -> SingleFit | None:
    """Find or recall the instrument, then fit each pixel that shows a decay. None if none does."""
    progress("Fitting the response and background", 0.0)
    known = recalled(memory, sensor, response)
    guess = None if known else first_guess(sensor, response)
    if not (known or guess):
        return None
    contrast = sensor.weigh(guess.contrast if guess else memory["contrast"])
    lit = np.flatnonzero(lit_pixels(sensor.totals, contrast) & sensor.working)
    if len(lit) == 0:
        return None
    if guess:
        known = fit_instrument(sensor, guess, lit, align_irf)
        memory |= remembered(known, guess.contrast)
    assert known
    instrument = known
    table, found = instrument.table, Pixels.empty(len(lit), BINS * keep_counts)

    def work(part: slice) -> None:
        found[part] = fit_pixels(instrument, table, lit[part])

    in_blocks(work, len(lit), BLOCK, lambda done: progress("Fitting lifetimes", done))
    dark_known = instrument.values[DARK] and np.mean(found.terms[:, DARK] > 0) > 0.5
    if not dark_known:
        _refit_hot_pixels(instrument, lit, found)

    background = found.fits[:, scoring.BACKGROUND] * sensor.counted_share
    photons = sensor.totals[lit] - background
    return SingleFit(instrument, lit, found, photons, _usable(instrument, found, photons, background))


def _usable(instrument: Instrument, found: Pixels, photons: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The pixels whose signal stands out from their background and fixes a lifetime."""
    rows, variance = found.fits[:, scoring.ROW], found.fits[:, scoring.ROW_VARIANCE] * LOG_STEP**2
    drift = _DARK_DRIFT * instrument.values[DARK] * found.terms[:, DARK]
    usable = (photons > 2 * np.sqrt(background) + drift) & (rows < len(instrument.lifetimes_ns) - 1.5)
    # Steady light in a window of the pixel's own looks like a very slow decay that fits badly.
    very_slow = rows > np.searchsorted(instrument.lifetimes_ns, 1.5 * instrument.layout.span_ns)
    usable &= ~very_slow | (found.fits[:, scoring.CHI_SQUARE] < 2.5)
    worst_hot = _WORST_HOT_ERROR * np.where(background > 0.3 * photons, 1, 2)
    return usable & np.where(found.hot, variance < worst_hot**2, (variance < 1) | (photons > 30))


def _refit_hot_pixels(instrument: Instrument, lit: np.ndarray, found: Pixels) -> None:
    """Free the background of a suspect if that, with its neighbours' lifetime, explains it about as well."""
    rates = 1 / instrument.lifetime_at(found.fits[:, scoring.ROW])
    errors = rates * LOG_STEP * np.sqrt(found.fits[:, scoring.ROW_VARIANCE])
    totals = instrument.sensor.totals.reshape(instrument.sensor.shape)
    suspects, usual, bright = suspect_pixels(totals, lit, rates, errors)
    if len(suspects):
        freed = fit_pixels(instrument, instrument.table, lit[suspects], hot=True)
        distance = np.log(instrument.lifetime_at(freed.fits[:, scoring.ROW]) * usual) / LOG_STEP
        gain = np.maximum(found.fits[suspects, scoring.EXCESS_SCORE], 0) ** 2
        hot = distance**2 / freed.fits[:, scoring.ROW_VARIANCE] - gain < np.where(bright, 6, -2)
        hot |= bright & (rates[suspects] * instrument.layout.span_ns < 1)
        found[suspects[hot]] = freed[hot]


def maximum_likelihood(instrument: Instrument, found: Pixels) -> Maps:
    """The fitted lifetime less its bias of order 1 / photons (Cox and Snell 1968), with its Fisher error."""
    fits = found.fits
    bias = LOG_STEP * fits[:, scoring.ROW_BIAS] + LOG_STEP**2 * fits[:, scoring.ROW_VARIANCE] / 2
    lifetime = instrument.lifetime_at(fits[:, scoring.ROW]) / (1 + np.clip(bias, -0.3, 1.0))
    # The correction pulls hardest on values that came out long, so it narrows the spread as well.
    error = LOG_STEP * np.sqrt(found.row_variance(instrument)) / (1 + np.clip(bias, 0, 0.1))
    return {"lifetime": (lifetime, lifetime * error)}
