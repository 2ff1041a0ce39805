"""Looking for fringes in a set of frames."""

import numpy as np
from scipy import fft

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.processing.b_sim.bands import ATTENUATIONS, Band
from flimfuse.processing.b_sim.fringes import LEAST_DEPTH
from flimfuse.processing.b_sim.optics import axial_fringes, finest_carrier, point_spread
from flimfuse.processing.b_sim.overlap import Overlap
from flimfuse.processing.b_sim.photons import Photons

SIGNIFICANT = 5.0  # standard errors; noise reaches 4 somewhere in a large spectrum
_PATIENCE = 4  # candidates of mere noise, after which the weaker ones are not tried
_CONVINCING = 25.0  # fall in χ²


def even_steps(count: int) -> np.ndarray:
    """Phases that step evenly through one period, as complex numbers."""
    return np.exp(2j * np.pi * np.arange(count) / count).astype(np.complex64)


def half_pixel(k: np.ndarray) -> complex:
    """The phase from the centre of the first fine pixel to that of the first camera pixel."""
    return np.exp(1j * np.pi * k.sum())


class Search:
    """Its methods take the indices of the ``frames`` that share an angle. ``psf`` is the measured one."""

    def __init__(
        self, photons: Photons, brightness: np.ndarray, options: SimOptions, psf: np.ndarray | None
    ) -> None:
        self._frames, self.options = photons.counts / brightness[:, None, None, None], options
        self._attenuation = 0.0 if options.attenuation is None and psf is not None else options.attenuation
        widefield = self._frames.mean(axis=0)
        variance = photons.noise_ratio * (np.maximum(widefield, 0) + photons.read) / len(brightness)
        shape = (len(widefield), *(2 * fft.next_fast_len(n) for n in widefield.shape[1:]))
        self._overlap = Overlap(widefield, variance, point_spread(shape, options, psf), options.cutoff)

    def carriers(self, frames: np.ndarray) -> np.ndarray:
        """A row of (ky, kx, disagreement, standard errors) for each carrier that stands above the noise."""
        even, rows = even_steps(len(frames)), list[tuple[float, ...]]()
        noisier, finest = len(self._frames) / len(frames), finest_carrier(self.options)
        candidates = self._overlap.candidates(self._separated(frames), noisier, finest)
        for tried, k in enumerate(candidates):
            if tried == _PATIENCE and not rows:
                break
            band = self.band(frames, k)
            size, error = band.match().along(even)
            if abs(size) > max(SIGNIFICANT * error, LEAST_DEPTH / 2):
                rows.append((*k, band.disagreement(even) if len(candidates) > 1 else 1.0, abs(size) / error))
        return np.reshape(rows, (-1, 4))

    def refined(self, frames: np.ndarray, k: np.ndarray) -> np.ndarray:
        """A carrier, more exactly."""
        image = self._separated(frames)
        return self._overlap.refined(image, k, axial_fringes(len(image), k, self.options))

    def band(self, frames: np.ndarray, k: np.ndarray, doubled: bool = False) -> Band:
        """What the frames show at the carrier ``k``."""
        own = self._frames[frames]
        axial = np.ones(1, np.float32) if doubled else axial_fringes(own.shape[1], k, self.options)
        return self._overlap.band(own - own.mean(axis=0), k, axial, len(self._frames))

    def attenuation(self, bands: list[tuple[Band, np.ndarray]]) -> float:
        """The least that suits these bands, each with its frames' phases; 0 unless they clearly differ."""
        if self._attenuation is not None:
            return self._attenuation
        total = sum((band.misfits(phases) for band, phases in bands), np.zeros(len(ATTENUATIONS)))
        if total[0] - total.min() < _CONVINCING:
            return 0.0
        if total[-3] - total[-1] > _CONVINCING:
            raise FlimfuseError(
                "The frames are far more blurred than these optics would make them. Check na, wavelength_nm, "
                "pixel_nm and the focus, or give a measured PSF."
            )
        return float(ATTENUATIONS[np.argmax(total < total.min() + 4)])

    def _separated(self, frames: np.ndarray) -> np.ndarray:
        return np.tensordot(even_steps(len(frames)).conj(), self._frames[frames], 1) / len(frames)
