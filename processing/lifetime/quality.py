"""How well a background and a response explain the pooled decay, whatever the specimen's lifetimes."""

import math

import numpy as np
from scipy.optimize import nnls

from flimfuse.processing.lifetime.instrument import FLOOR, SHAPE, SHIFT
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.weights import longest_ns

_SLOWER = 1.3  # than the image's longest lifetime so far: what is slower still might be background


class PooledDecay:
    """The sum of the pixels that are not hot, fitted by any mixture of exponentials (by NNLS)."""

    def __init__(self, pixels: Pixels) -> None:
        instrument, used = pixels.instrument, (pixels.alive & ~pixels.background.hot).astype(np.float32)
        model = instrument.values[:SHIFT].astype(np.float32) @ pixels.terms
        weights = np.array([pixels.survey.counts, model, pixels.background.level]) * used
        light, model, background = (weights @ pixels.cover).astype(float)
        self.counts, flat = (used @ pixels.counts).astype(float), instrument.binning.flat
        self.total, self._model, self.background = self.counts.sum() + 1e-9, model * flat, background * flat
        self._errors = np.sqrt(self.counts + FLOOR * self.total * flat + 1)

        slowest = _SLOWER * longest_ns(instrument)
        self._decays = instrument.table[instrument.binning.lifetimes_ns <= slowest, SHAPE][::-2] * light
        shape, nudge = instrument.mean_shape, instrument.edge_ns / 2
        early, late = (
            instrument.fractions @ instrument.shapes(instrument.components_ns, d) for d in (-nudge, nudge)
        )
        self._changes = np.array([flat, late - early, late + early - 2 * shape]) * light

    def _chi_square(self, background: np.ndarray, shapes: np.ndarray) -> float:
        design, signal = (shapes / self._errors).T / self.total, (self.counts - background) / self._errors
        return float(nnls(design, signal, maxiter=50 * len(shapes))[1] ** 2)

    def strain(self) -> float:
        """The χ² that another background, delay or width of the response would save, per count."""
        freed = np.vstack([self._decays, self._changes, -self._changes])
        saved = self._chi_square(self._model, self._decays) - self._chi_square(self._model, freed)
        return max(saved, 0) / self.total

    def quality(self) -> dict[str, float]:
        """The reduced χ², and the rms relative misfit beyond noise, which does not grow with photons."""
        chi_square, freedom = (
            self._chi_square(self.background, self._decays),
            max(np.sum(self.counts > 0) - 4, 1),
        )
        beyond = chi_square - freedom - 2 * math.sqrt(2 * freedom)
        return {
            "fit_chi_square": float(chi_square / freedom),
            "fit_misfit": math.sqrt(max(beyond, 0) / self.total),
            "background_share": float(self.background.sum() / self.total),
        }
