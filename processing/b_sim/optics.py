"""Point-spread functions on the fine grid, as (z, y, x) with their centre at index 0."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage, special

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.b_sim import SimOptions

_AIRY_FWHM = 1.029  # in periods of the cut-off


def offsets(length: int) -> np.ndarray:
    """Signed distances from index 0 on a periodic axis."""
    return fft.fftfreq(length, 1 / length)


def point_spread(shape: tuple[int, ...], options: SimOptions, measured: np.ndarray | None) -> np.ndarray:
    """The PSF on a periodic grid of fine pixels. In focus it sums to 1."""
    if measured is not None:
        return _resampled(measured, shape, options)
    v = np.pi * options.cutoff * np.hypot(offsets(shape[1])[:, None], offsets(shape[2]))
    if options.z_step_nm:
        planes = _defocused(v, offsets(shape[0]) * options.z_step_nm, options)
    else:
        v[0, 0] = 1e-9
        planes = (2 * special.j1(v) / v)[None] ** 2
    planes *= np.pi * options.cutoff**2 / 4
    beyond = np.maximum(1 - planes.sum(axis=(1, 2), keepdims=True), 0)  # comes back from all sides
    return (planes + beyond / v.size).astype(np.float32)


def damping(q: np.ndarray, attenuation: float) -> np.ndarray:
    """The factor by which real optics fall short of the ideal transfer function, at q cut-offs."""
    return np.exp(-attenuation * q)


def attenuated(psf: np.ndarray, attenuation: float, cutoff: float) -> np.ndarray:
    """The PSF whose transfer function is damped."""
    q = np.hypot(fft.fftfreq(psf.shape[1])[:, None], fft.rfftfreq(psf.shape[2])) / cutoff
    return fft.irfft2(fft.rfft2(psf) * damping(q, attenuation).astype(np.float32), psf.shape[1:])


def finest_carrier(options: SimOptions) -> float:
    """The highest fundamental that the illumination can have, in cycles per fine pixel."""
    if options.z_step_nm and options.refractive_index and options.excitation_nm:
        return 0.95 * options.refractive_index / options.excitation_nm * options.pixel_nm / 2
    return 1.4 * options.cutoff  # total internal reflection makes fringes that the objective cannot see


def axial_fringes(planes: int, carrier: np.ndarray, options: SimOptions) -> np.ndarray:
    """cos(2π k_z z), as (z, 1, 1): the beat of the central beam with a side beam of this ``carrier``."""
    if not (options.z_step_nm and options.refractive_index and options.excitation_nm):
        return np.ones((1, 1, 1), np.float32)
    beam = options.refractive_index / options.excitation_nm
    side = np.sqrt(max(beam**2 - (np.hypot(*carrier) * 2 / options.pixel_nm) ** 2, 0))
    phase = 2 * np.pi * (beam - side) * offsets(planes) * options.z_step_nm
    return np.cos(phase, dtype=np.float32)[:, None, None]


def checked_psf(psf: ArrayLike, options: SimOptions) -> np.ndarray:
    """A measured PSF as (z, y, x), without its pedestal."""
    array = real_array(psf, "PSF").astype(np.float32)
    if array.ndim != (3 if options.z_step_nm else 2) or min(array.shape) < 5:
        wanted = "(z, y, x), z_step_nm apart" if options.z_step_nm else "one (y, x) image"
        raise FlimfuseError(f"The PSF is {shape_text(array.shape)}, but must be {wanted}, 5 or more a side.")
    if not np.isfinite(array).all():
        raise FlimfuseError("The PSF holds NaN or infinite values.")
    array = array.reshape(-1, *array.shape[-2:])
    plane, y, x = np.unravel_index(array.argmax(), array.shape)
    rim = np.ones(array.shape[1:], bool)
    rim[1:-1, 1:-1] = False
    array -= np.median(array[plane][rim])
    if rim[y, x] or array.max() <= 0:
        raise FlimfuseError("The PSF must have its peak near the middle of its image.")
    pixel_nm = options.psf_pixel_nm or options.pixel_nm / 2
    width_nm = 2 * np.sqrt(np.sum(array[plane] > array.max() / 2) / np.pi) * pixel_nm
    if not 0.75 < width_nm / (_AIRY_FWHM * options.limit_nm) < 3:
        raise FlimfuseError(
            f"With pixels of {pixel_nm:g} nm the PSF is {width_nm:.0f} nm wide, but these optics give about "
            f"{_AIRY_FWHM * options.limit_nm:.0f} nm. Give its pixel size as psf_pixel_nm."
        )
    return array


def _defocused(v: np.ndarray, z_nm: np.ndarray, options: SimOptions) -> np.ndarray:
    """|2 ∫ J0(v p) exp(2πi z √(n² − NA² p²) / λ) p dp|² over the pupil's radius p."""
    assert options.refractive_index
    axial = 2 * np.pi * np.abs(z_nm) / options.wavelength_nm
    radii = np.arange(0, min(v.max(), 60 + 4 * options.na * axial.max()) + 0.1, 0.05)
    nodes, weights = special.roots_legendre(int(radii[-1] + axial.max()) + 32)
    p = (nodes + 1) / 2
    pupil = np.exp(1j * np.outer(axial, np.sqrt(options.refractive_index**2 - (options.na * p) ** 2)))
    profiles = np.abs((pupil * p * weights) @ special.j0(np.outer(p, radii))) ** 2
    return np.stack([np.interp(v, radii, profile, right=0) for profile in profiles])


def _resampled(psf: np.ndarray, shape: tuple[int, ...], options: SimOptions) -> np.ndarray:
    centre = ndimage.center_of_mass(np.maximum(psf - psf.max() / 3, 0))
    step = options.pixel_nm / 2 / options.psf_pixel_nm if options.psf_pixel_nm else 1.0
    places = [c + offsets(n) * s for c, n, s in zip(centre, shape, (1, step, step), strict=True)]
    inside = [np.flatnonzero((at >= 0) & (at <= n - 1)) for at, n in zip(places, psf.shape, strict=True)]
    grid = np.meshgrid(*(at[kept] for at, kept in zip(places, inside, strict=True)), indexing="ij")
    planes = np.zeros(shape, np.float32)
    planes[np.ix_(*inside)] = np.maximum(ndimage.map_coordinates(psf, grid, mode="nearest"), 0)
    return planes / planes[0].sum()
