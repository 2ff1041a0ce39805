"""Sinusoidal illumination, and recognising it in supplied patterns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError

LEAST_DEPTH = 0.03  # shallower fringes count as none
_MOST_CARRIERS = 12
_CLOSE_ENOUGH = 0.005  # rms, in units of the patterns' mean


@dataclass(frozen=True, eq=False)
class Fringes:
    """Frame l is lit by 1 + Re Σ_b ``weights[l, b]`` exp(2πi ``carriers[b]`` · r).

    r is (y, x) in fine pixels from the centre of the first, and carriers are in cycles per fine pixel.
    A weight's modulus is the modulation depth, and its argument the phase.
    """

    carriers: np.ndarray
    weights: np.ndarray

    def images(self, shape: tuple[int, ...]) -> np.ndarray:
        """The patterns, as (frame, y, x) on a fine grid of this (y, x)."""
        waves = np.stack([wave(carrier, *map(np.arange, shape)) for carrier in self.carriers])
        return 1 + np.tensordot(self.weights, waves, 1).real.astype(np.float32)

    @property
    def angles(self) -> np.ndarray:
        """A number for each frame, shared by those that have the same carriers."""
        return np.unique(np.abs(self.weights) > LEAST_DEPTH, axis=0, return_inverse=True)[1]

    @property
    def doubled(self) -> np.ndarray:
        """Which carriers are twice another: in three-beam illumination, those that do not vary with z."""
        k, size = self.carriers, np.hypot(*self.carriers.T)
        apart = np.minimum(*(np.linalg.norm(k[:, None] + sign * 2 * k, axis=2) for sign in (1, -1)))
        return apart.min(axis=1) < 0.02 * size


def wave(carrier: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """exp(2πi carrier · r) on the grid of these y and x."""
    rows, columns = (np.exp(2j * np.pi * k * at) for k, at in zip(carrier, (y, x), strict=True))
    return np.outer(rows.astype(np.complex64), columns.astype(np.complex64))


def spectrum_around(image: np.ndarray, centre: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The transform at 9 × 9 frequencies within ``reach`` bins of ``centre``, and those, as (2, 81)."""
    axes = [k + np.linspace(-reach, reach, 9) / n for k, n in zip(centre, image.shape, strict=True)]
    rows, columns = (
        np.exp(-2j * np.pi * np.outer(k, np.arange(n))).astype(np.complex64)
        for k, n in zip(axes, image.shape, strict=True)
    )
    return (rows @ image @ columns.T).ravel(), np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1))


def peak_near(image: np.ndarray, frequency: np.ndarray, reach: float) -> np.ndarray:
    """Where the Fourier transform is largest, within about ``reach`` bins of ``frequency``."""
    for zoom in 4 ** np.arange(5):
        values, places = spectrum_around(image, frequency, reach / zoom)
        frequency = places[:, np.abs(values).argmax()]
    return frequency


def checked_patterns(patterns: ArrayLike, frames: tuple[int, ...]) -> np.ndarray:
    """Patterns for frames of this (frame, z, y, x), as float32 with a mean of 1."""
    array, wanted = real_array(patterns, "stack of patterns"), (frames[0], 2 * frames[2], 2 * frames[3])
    if array.shape != wanted:
        raise FlimfuseError(
            f"The patterns are {shape_text(array.shape)}, but must be {shape_text(wanted)}: "
            "one for each frame, on a grid twice as fine."
        )
    means = array.mean(axis=(1, 2), keepdims=True, dtype=float)
    if not (np.isfinite(array).all() and means.min() > 0 and array.min() > -0.25 * means.mean()):
        raise FlimfuseError("The patterns must be intensities: finite, not negative, and none of them dark.")
    if np.abs(array / means.astype(np.float32) - array[0] / np.float32(means.flat[0])).max() < 0.01:
        raise FlimfuseError("The patterns are all the same, so they carry no finer detail.")
    return np.divide(array, means.mean(), dtype=np.float32)


def as_fringes(patterns: np.ndarray) -> Fringes | None:
    """The few sinusoids that make up these patterns, or None if they are something else."""
    shape = patterns.shape[1:]
    y, x = np.random.default_rng(0).integers(0, shape, (4096, 2)).T
    window = np.outer(*map(np.hanning, shape)).astype(np.float32)
    carriers = np.empty((0, 2))
    for _ in range(_MOST_CARRIERS + 1):
        angles = 2 * np.pi * np.column_stack([y, x]) @ carriers.T
        basis = np.column_stack([np.ones(len(y)), np.cos(angles), -np.sin(angles)])
        fit = np.linalg.lstsq(basis, patterns[:, y, x].T)[0]
        misfit = np.std(basis @ fit - patterns[:, y, x].T, axis=0)
        real, imaginary = np.split(fit[1:], 2)
        fringes = Fringes(carriers, ((real + 1j * imaginary) / fit[0]).T)
        if misfit.max() < _CLOSE_ENOUGH:
            return fringes if len(carriers) else None
        worst = misfit.argmax()
        left = patterns[worst] / np.float32(fit[0, worst]) - 1
        for carrier, weight in zip(carriers, fringes.weights[worst].tolist(), strict=True):
            left -= (weight * wave(carrier, *map(np.arange, shape))).real
        power = np.abs(fft.rfft2(left * window))
        row, column = np.unravel_index(power.argmax(), power.shape)
        strongest = np.array([fft.fftfreq(shape[0])[row], column / shape[1]])
        carriers = np.vstack([carriers, peak_near(left * window, strongest, 1)])
    return None
