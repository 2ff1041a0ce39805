"""How well a background and a response explain the pooled decay, whatever the specimen's lifetimes."""

import math

import numpy as np
from scipy.optimize import nnls

from flimfuse.core.decay import DecayCurve
from flimfuse.processing.lifetime.instrument import FLOOR, SHAPE
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.weights import longest_ns

_SLOWER = 1.3  # than the image's longest lifetime so far: what is slower still might be background
_FITTED_VALUES = 4  # about as many amplitudes of the mixture come out above zero


class PooledDecay:
    """The sum of the pixels that are not hot, fitted by any mixture of exponentials (by NNLS).

    If they are ``fixed``, the mixture is of the image's components alone, and may strain their lifetimes too.

    ``strain`` is the χ² per count that another background or delay would save. ``quality`` has the reduced
    χ², and the rms relative misfit beyond noise, which does not grow with photons.
    """

    def __init__(self, pixels: Pixels, fixed: bool) -> None:
        instrument, used = pixels.instrument, (pixels.alive & ~pixels.background.hot).astype(np.float32)
        weights = np.array([pixels.survey.counts, pixels.model, pixels.background.level]) * used
        light, model, background = np.array([weight @ pixels.cover for weight in weights], float)
        counts, flat = (used @ pixels.counts).astype(float), instrument.binning.flat
        self.total = total = float(counts.sum()) + 1e-9
        errors = np.sqrt(counts + FLOOR * total * flat + 1)

        def fitted(steady: np.ndarray, shapes: np.ndarray) -> np.ndarray:
            design, signal = shapes * light / total, counts - steady * flat
            amounts, _ = nnls((design / errors).T, signal / errors, maxiter=50 * len(shapes))
            return amounts @ design + steady * flat

        def chi_square(mean: np.ndarray) -> float:
            return float(np.sum(((counts - mean) / errors) ** 2))

        decays = instrument.table[instrument.binning.lifetimes_ns <= _SLOWER * longest_ns(instrument), SHAPE]
        decays = np.vstack([decays[::-1], instrument.component_shapes])
        changes = np.array([flat, instrument.fractions @ instrument.later])
        if fixed:
            _, slower = instrument.decays_at(instrument.row_of(instrument.components_ns))
            decays, changes = instrument.component_shapes, np.vstack([changes, slower])
        freer = np.vstack([decays, changes, -changes])
        saved = chi_square(fitted(model, decays)) - chi_square(fitted(model, freer))
        self.strain = max(saved, 0) / total
        self.curve = DecayCurve(instrument.binning.times_ns, counts, fitted(background, decays))
        misfit, freedom = chi_square(self.curve.fitted), max(int(np.sum(counts > 0)) - _FITTED_VALUES, 1)
        self.quality = {
            "fit_chi_square": misfit / freedom,
            "fit_misfit": math.sqrt(max(misfit - freedom - 2 * math.sqrt(2 * freedom), 0) / total),
            "background_share": max(float(background @ flat), 0.0) / total,
        }
