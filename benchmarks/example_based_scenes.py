"""Filament images that share no code with the library's: exact profiles, splines and an Airy pattern."""

import numpy as np
from scipy import ndimage, signal, special
from scipy.interpolate import CubicSpline

SIGMAS = np.sqrt(8 * np.log(2))


def centres(side, factor, pixel_nm):
    """(y, x) in nm of the pixels of a grid ``factor`` times finer than the camera's."""
    return (np.indices((side * factor,) * 2) + 0.5) * pixel_nm / factor


def segments(seed, count, snr, side=64, pixel_nm=160, blur_nm=341):
    """The paper's scene: straight segments, 60 nm wide and equally bright. ``snr`` is peak over noise."""
    rng = np.random.default_rng(seed)
    ends = rng.uniform(0, side * pixel_nm, (count, 2, 2))

    def draw(factor, fwhm):
        y, x = centres(side, factor, pixel_nm)
        image = np.zeros(y.shape)
        for start, end in ends:
            (dy, dx), v, u = end - start, y - start[0], x - start[1]
            t = np.clip((v * dy + u * dx) / (dy**2 + dx**2), 0, 1)
            image += np.exp(-((v - t * dy) ** 2 + (u - t * dx) ** 2) / (2 * (fwhm / SIGMAS) ** 2))
        return image

    return draw(1, blur_nm) + rng.normal(0, 1 / snr, (side, side)), draw(5, 60)


def curves(seed, count, photons, side=64, pixel_nm=160, blur_nm=341, uneven=0.3, airy=True):
    """Raw camera data of bent, unevenly labelled filaments on an uneven background.

    A typical filament peaks at ``photons``, and the background averages half of that.
    """
    rng = np.random.default_rng(seed)
    fine, fine_nm, t = side * 5, pixel_nm / 5, np.linspace(0, 1, 6000)
    lines = np.zeros((fine * 3,) * 2)
    for _ in range(count):
        angle = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.35, 7).cumsum()
        knots = np.column_stack([np.sin(angle), np.cos(angle)]).cumsum(axis=0) / 6
        path = CubicSpline(np.linspace(0, 1, 7), knots - knots[3] + rng.uniform(0, 1, 2))(t)
        label = np.exp(uneven * (rng.normal() + np.interp(t, np.linspace(0, 1, 25), rng.normal(size=25))))
        lines += np.histogram2d(*path.T, fine * 3, [(0, 1)] * 2, weights=label)[0]
    truth = ndimage.gaussian_filter(lines, 3 * 60 / SIGMAS / fine_nm)[1::3, 1::3]
    radius = np.hypot(*np.mgrid[-80:81, -80:81]) * fine_nm / blur_nm + 1e-9
    psf = (special.j1(3.2327 * radius) / radius) ** 2 if airy else np.exp(-((radius * SIGMAS) ** 2) / 2)
    seen = signal.fftconvolve(truth, psf, "same").clip(0).reshape(side, 5, side, 5).mean(axis=(1, 3))
    one = len(t) / (fine * 9) * psf[80].sum()
    haze = ndimage.zoom(rng.uniform(0.2, 0.8, (4, 4)), side / 4)
    return 100 + 2 * rng.poisson(photons * (seen / one + haze)) + rng.normal(0, 3, seen.shape), truth


def correlation(image, truth):
    return float(np.corrcoef(image.ravel(), truth.ravel())[0, 1])
