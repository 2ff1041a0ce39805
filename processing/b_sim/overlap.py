"""Finding the copy of the specimen's spectrum that a pattern shifts, by its overlap with the widefield's.

The widefield spectrum is W(f) = H(f) ρ(f), and a carrier k adds the band B(f + k) = c H'(f + k) ρ(f).
So H(f) B(f + k) = c H'(f + k) W(f) whatever the specimen, and only at the true k.
"""

import numpy as np
from scipy import fft, ndimage

from flimfuse.processing.b_sim.bands import MODEL_ERROR, Band
from flimfuse.processing.b_sim.fringes import peak_near, spectrum_around, wave
from flimfuse.processing.b_sim.optics import offsets

_COARSEST = 0.15  # carrier, in cut-offs
_CANDIDATES = 48
_CAUTION = 10  # noise powers by which a band must stand out before its shape counts as well as its strength


class Overlap:
    """The spectrum of a ``widefield`` (z, y, x), whose pixels have this ``variance``.

    ``psf`` is on the fine grid. Phases are those at the centre of the first camera pixel. A frequency's
    weight is zero where it holds mere noise, and is capped where it is so bright that model error rules.
    Shot noise is greatest where the specimen is, which makes a band's noise ``_crowding`` times the average.
    """

    def __init__(self, widefield: np.ndarray, variance: np.ndarray, psf: np.ndarray, cutoff: float) -> None:
        z, y, x = (_taper(n, min(n / 5, 32)) for n in widefield.shape)
        steep = (_taper(n, min(0.5 / cutoff, n / 8)) for n in widefield.shape[1:])
        self._steep = z[:, None, None] * np.outer(*steep)
        self._window, self._psf, self._cutoff = z[:, None, None] * y[:, None] * x, psf, cutoff
        self._shape = (len(psf), psf.shape[1] // 2, psf.shape[2] // 2)
        axes = (fft.fftfreq(n, 2) for n in self._shape[1:])
        self._frequencies = np.array(np.meshgrid(*axes, indexing="ij"))
        self._transfer = self._shifted_transfer(np.zeros(2), np.ones(1, np.float32))
        self._seen, self._flat = self._spectrum(widefield), self._spectrum(np.ones_like(widefield))
        self._steep_seen = self._spectrum(widefield, self._steep)
        self._noise = float(np.sum(variance * self._window**2))
        power = ndimage.gaussian_filter(np.abs(self._seen) ** 2 / self._noise, 2, mode="wrap", axes=(1, 2))
        q = np.hypot(*self._frequencies).astype(np.float32) / cutoff
        passed = np.abs(self._transfer) / np.abs(self._transfer).max()
        error = passed**2 + 0.03 + (MODEL_ERROR * (0.05 + 0.5 * q)) ** 2 * power
        self._weight = np.maximum(1 - 1.5 / (power + 1e-9), 0) * (q < 1) / error
        busy = np.abs(fft.ifftn(self._weight * self._seen * passed)[:, : len(y), : len(x)]) ** 2
        detail = np.abs(fft.ifftn((self._weight > 0) * self._seen / np.sqrt(self._noise * (power + 1)))) ** 2
        self._sparsity = max(1.0, float(np.mean(detail**2) / (3 * np.mean(detail) ** 2 + 1e-30)))
        crowded, usual = (np.average(variance, weights=where) for where in (busy + 1e-30, self._window**2))
        self._crowding = crowded / usual

    def candidates(self, image: np.ndarray, noisier: float, finest: float) -> list[np.ndarray]:
        """The k at which a separated band, with ``noisier`` times the widefield's variance, is most coherent.

        A specimen that repeats gives several.
        """
        spectrum, transfer = self._spectrum(image), self._transfer
        ours = self._weight * np.abs(transfer) ** 2
        product = _product(self._weight * self._seen * transfer.conj(), spectrum * transfer.conj())
        theirs = _correlation(ours, np.abs(spectrum) ** 2) + _CAUTION * noisier * self._noise * ours.sum()
        expected = _correlation(self._weight * np.abs(self._seen) ** 2, np.abs(transfer) ** 2)
        scale = np.sqrt(np.maximum(expected, 1e-5 * expected.max()) + 1e-30) * np.sqrt(np.abs(theirs) + 1e-30)
        fy, fx = map(fft.fftfreq, product.shape)
        radius = np.hypot(fy[:, None], fx)
        score = np.abs(fft.fft2(product)) / scale * ((radius > _COARSEST * self._cutoff) & (radius < finest))
        peaks = np.flatnonzero(score == ndimage.maximum_filter(score, 3, mode="wrap").clip(0.4 * score.max()))
        found = []
        for peak in peaks[np.argsort(-score.flat[peaks])[:_CANDIDATES]]:
            k = np.array([fy[peak // len(fx)], fx[peak % len(fx)]])
            for reach in (1, 1 / 4, 1 / 16, 1 / 64):
                values, places = spectrum_around(product, k, reach)
                at = places * np.array(scale.shape)[:, None]
                near = np.abs(values) / ndimage.map_coordinates(scale, at, order=1, mode="grid-wrap")
                k = places[:, near.argmax()]
            found.append((near.max(), k))
        found.sort(key=lambda candidate: -candidate[0])
        return [k for value, k in found if value >= 0.6 * found[0][0]]

    def refined(self, image: np.ndarray, k: np.ndarray, axial: np.ndarray) -> np.ndarray:
        """The k near this one at which the band's phase is level, away from the window's slopes."""
        root, back = np.sqrt(self._weight), wave(-2 * k, *map(np.arange, image.shape[1:]))
        shown = fft.ifftn(root * self._transfer * self._spectrum(image * back, self._steep))
        known = fft.ifftn(root * self._shifted_transfer(k, axial) * self._steep_seen)
        product = (shown * known.conj()).sum(axis=0)[: image.shape[1], : image.shape[2]]
        border = min(0.75 / self._cutoff, min(product.shape) / 6)
        product *= np.outer(*(_taper(n, border, border) for n in product.shape))
        return k + peak_near(product, np.zeros(2), 0.5) / 2

    def band(self, changes: np.ndarray, k: np.ndarray, axial: np.ndarray, noisier: float) -> Band:
        """What frames, less their mean, show at the carrier ``k``."""
        theirs = np.hypot(*(self._frequencies + k[:, None, None])) / self._cutoff
        used = (self._weight > 0) & (theirs < 1)
        back = wave(-2 * k, *map(np.arange, changes.shape[2:]))
        spectra = [self._seen, *(self._spectrum(change * back) for change in changes)]
        radii = np.stack([np.hypot(*self._frequencies) / self._cutoff, theirs])[:, None]
        return Band(
            spectra=np.stack([spectrum[used] for spectrum in spectra]) / np.sqrt(self._noise),
            edges=np.outer([spectrum.flat[0] for spectrum in spectra], self._flat[used] / self._flat.flat[0])
            / np.sqrt(self._noise),
            transfers=np.stack([self._transfer[used], self._shifted_transfer(k, axial)[used]]),
            radii=np.broadcast_to(radii, (2, *used.shape))[:, used],
            weight=self._weight[used],
            noise=noisier * self._crowding,
            sparsity=self._sparsity,
        )

    def _spectrum(self, image: np.ndarray, window: np.ndarray | None = None) -> np.ndarray:
        return fft.fftn(image * (self._window if window is None else window), self._shape)

    def _shifted_transfer(self, k: np.ndarray, axial: np.ndarray) -> np.ndarray:
        """H'(f + k), with the blur of the camera's pixels."""
        fine = fft.fftn(self._psf * axial * wave(-k, *map(offsets, self._psf.shape[1:])))
        pixel = np.cos(np.pi * (self._frequencies + k[:, None, None]), dtype=np.float32).prod(axis=0)
        return fine[_central(self._shape)] * pixel


def _central(shape: tuple[int, ...]) -> tuple:
    """Where a camera's spectrum of this shape lies in the fine grid's."""
    return ..., *np.ix_(*(np.rint(offsets(n)).astype(int) for n in shape[-2:]))


def _taper(length: int, slope: float, border: float = 0) -> np.ndarray:
    edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5 - border
    return np.sin(np.pi / 2 * np.clip(edge / slope, 0, 1), dtype=np.float32) ** 2


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The fine (y, x) image whose transform at k is Σ_f conj(first(f)) second(f + k)."""
    pair = np.zeros((2, 2 * first.shape[1], 2 * first.shape[2]), np.complex64)
    total = np.zeros_like(pair[0])
    for planes in zip(first, second, strict=True):
        pair[_central(first.shape)] = planes
        images = fft.ifft2(pair, norm="ortho")
        total += images[0].conj() * images[1]
    return total


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return fft.fft2(_product(first, second)).real
