"""What a band's overlap with the widefield spectrum says of the fringes and of the optics."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flimfuse.processing.b_sim.optics import damping

MODEL_ERROR = 0.1  # no frequency is trusted to better than this share, however bright
_HAZE = 0.1  # of the cut-off; background reaches about this far
ATTENUATIONS = np.arange(31) / 10
_DEPTHS = np.append(0, np.geomspace(0.02, 0.8, 70))  # as c, which is half the modulation
_MOST_BINS = 1000


class BandMatch(NamedTuple):
    """The c of each frame, their standard error from noise, and that from all that the fit leaves over."""

    values: np.ndarray
    error: float
    scatter: float

    def along(self, phases: np.ndarray) -> tuple[complex, float]:
        """The factor by which ``phases``, less their mean, give the values, and its standard error."""
        centred = phases - phases.mean()
        norm = max(float(np.linalg.norm(centred)), 1e-9)
        return np.vdot(centred, self.values) / norm**2, self.error / norm


@dataclass(frozen=True, eq=False)
class Band:
    """One column for each frequency f of the overlap.

    The rows of ``spectra`` are W(f), with noise of variance 1, and each frame's B(f + k), with ``noise``.
    ``edges`` is the part of them that is the window's own spectrum. ``transfers`` are H(f) and H'(f + k), and
    ``radii`` are those frequencies in cut-offs. A specimen that is gathered in few places has ``sparsity``
    times fewer independent frequencies.
    """

    spectra: np.ndarray
    edges: np.ndarray
    transfers: np.ndarray
    radii: np.ndarray
    weight: np.ndarray
    noise: float
    sparsity: float

    def attenuated(self, attenuation: float) -> "Band":
        return replace(self, transfers=self.transfers * damping(self.radii, attenuation))

    def without_haze(self) -> "Band":
        """Only the detail, which is free of background."""
        return replace(self, spectra=self.spectra - self.edges, weight=self.weight * (self.radii[0] > _HAZE))

    def match(self) -> BandMatch:
        """Weighted regression of H B on H' W, allowing for the noise in W."""
        ours, theirs = self.transfers
        template = self.weight * (theirs * self.spectra[0]).conj() * ours
        expected = np.sum(self.weight * np.abs(theirs) ** 2 * (np.abs(self.spectra[0]) ** 2 - 1))
        if expected <= 0:
            return BandMatch(np.zeros(len(self.spectra) - 1, complex), np.inf, np.inf)
        values = self.spectra[1:] @ template / expected
        left = ours * self.spectra[1:] - np.outer(values, theirs * self.spectra[0])
        left = np.linalg.norm(left * self.spectra[0] * theirs * self.weight)
        error = np.sqrt(self.noise) * np.linalg.norm(template) / expected
        scatter = left / np.sqrt(len(values) / 2 / self.sparsity) / expected
        return BandMatch(values, error, max(error, scatter))

    def misfits(self, phases: np.ndarray) -> np.ndarray:
        """χ² at each attenuation and the best depth, for frames whose c go as ``phases``."""
        return self.without_haze()._chi_squared(phases)[0].min(axis=1)

    def disagreement(self, phases: np.ndarray) -> float:
        """The χ² that the best depth may leave over, as a share of what it explains."""
        misfits, count = self._chi_squared(phases)
        explained = max(misfits[0, 0] - misfits.min(), 1e-3)
        return float(max(misfits.min() - count, 0) + 2 * np.sqrt(count)) / explained

    def _chi_squared(self, phases: np.ndarray) -> tuple[np.ndarray, int]:
        """χ² by attenuation and depth, in the strongest frequencies, and the number of those."""
        strength = (self.weight > 0) * np.abs(self.spectra[0] * self.transfers[1])
        bins = np.argsort(-strength)[: min(_MOST_BINS, np.count_nonzero(strength))]
        (ours, theirs), norm = self.transfers[:, bins], np.linalg.norm(phases)
        band, seen = ours * (phases.conj() @ self.spectra[1:, bins]) / norm**2, theirs * self.spectra[0, bins]
        cross = (band * seen.conj() * np.exp(-1j * np.angle(np.vdot(seen, band)))).real
        band, seen = np.abs(band) ** 2, np.abs(seen) ** 2
        ours = np.abs(ours) ** 2 * self.noise / norm**2 + MODEL_ERROR**2 * band
        theirs = np.abs(theirs) ** 2 + MODEL_ERROR**2 * seen
        rows = []
        for attenuation in ATTENUATIONS:
            c = _DEPTHS[:, None] * np.divide(*damping(self.radii[::-1, bins], attenuation))
            rows.append(np.sum((band - 2 * c * cross + c**2 * seen) / (ours + c**2 * theirs + 1e-30), axis=1))
        return np.array(rows), len(bins)
