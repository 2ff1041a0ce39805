"""One exponential, by maximum likelihood."""

import numpy as np

from flimfuse.processing.lifetime import scoring
from flimfuse.processing.lifetime.instrument import Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.result import Maps
from flimfuse.processing.lifetime.tables import LOG_STEP


def lifetime_at(instrument: Instrument, rows: np.ndarray) -> np.ndarray:
    """The lifetime that a fractional row of the instrument's table stands for."""
    return instrument.lifetimes_ns[0] * np.exp(LOG_STEP * rows)


def maximum_likelihood(instrument: Instrument, found: Pixels) -> Maps:
    """The fitted lifetime less its bias of order 1 / photons (Cox and Snell 1968), with its Fisher error."""
    fits = found.fits
    bias = LOG_STEP * fits[:, scoring.ROW_BIAS] + LOG_STEP**2 * fits[:, scoring.ROW_VARIANCE] / 2
    lifetime = lifetime_at(instrument, fits[:, scoring.ROW]) / (1 + np.clip(bias, -0.3, 1.0))
    return {"lifetime": (lifetime, lifetime * LOG_STEP * np.sqrt(found.row_variance(instrument)))}
