"""Simulated dual views of many kinds, and the fusions that BigFUSE is compared with."""

import itertools

import cv2
import numpy as np

from flimfuse.simulators.light_sheet import LightSheet, dual_views
from flimfuse.simulators.scenes import make_scene

LAWS = {
    "grows with depth": {"onset": 0.0, "rise": 1.0},
    "grows from 30%": {"onset": 0.3, "rise": 0.6},
    "begins at the boundary": {"onset": 0.5, "rise": 0.4},
    "all at once": {"onset": 0.5, "rise": 0.02},
}
TEXTURES = ("membranes", "vesicles", "beads", "grain", "clouds")


def texture(kind, shape, rng):
    """A sharp scene."""
    if kind in ("membranes", "vesicles"):
        return make_scene(kind, shape, int(rng.integers(2**31))).brightness
    noise = rng.standard_normal(shape, np.float32)
    if kind == "beads":
        return cv2.GaussianBlur((noise > 2.6) * rng.lognormal(0, 0.6, shape), (0, 0), 1.5)
    if kind == "grain":
        return np.abs(noise)
    clouds = sum(sigma * cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (1, 2, 4, 8))
    return np.exp(0.5 * clouds / clouds.std())


def cases(count, shape, seed):
    """Each law with each texture in turn, and everything else at random."""
    rng = np.random.default_rng(seed)
    for law, kind in itertools.islice(itertools.cycle(itertools.product(LAWS, TEXTURES)), count):
        sheet = LightSheet(
            **LAWS[law],
            blur_px=rng.uniform(2, 8),
            absorption=rng.choice([0, 0.5, 1.5]),
            haze=rng.choice([0, 0.3]),
            ghosts=rng.integers(1, 4),
            ghost_brightness=rng.choice([0.5, 1, 3]),
            photons=rng.choice([20, 200, 2000]),
            fills_field=rng.random() < 0.4,
        )
        scene = np.reshape(
            [texture(kind, shape[-2:], rng) for _ in range(np.prod(shape[:-2], dtype=int))], shape
        )
        yield law, kind, sheet, dual_views(scene, sheet, seed=int(rng.integers(2**31)))


def rms(error):
    return float(np.sqrt(np.mean(np.square(error, dtype=float))))


def cut(views, boundary):
    """The top view down to a boundary, and the bottom view below it."""
    rows = np.arange(views.top.shape[-2])[:, None]
    return np.where(rows <= boundary[..., None, :], views.top, views.bottom)


def wavelet_fusion(top, bottom, levels=4):
    """Undecimated B-spline wavelets: the larger of each pair of details, on the mean of the remainders."""
    fused, views = 0, np.array([top, bottom], np.float32)
    for level in range(levels):
        taps = np.zeros(4 * 2**level + 1)
        taps[:: 2**level] = np.array([1, 4, 6, 4, 1]) / 16
        smooth = np.array([cv2.sepFilter2D(view, -1, taps, taps) for view in views])
        a, b = views - smooth
        fused, views = fused + np.where(np.abs(a) > np.abs(b), a, b), smooth
    return fused + views.mean(axis=0)


def content_fusion(top, bottom, sigma=2.0):
    """The views weighted by their local contrast, G(2σ) * (I − G(σ) * I)²."""
    views = np.array([top, bottom], np.float32)
    contrast = [(view - cv2.GaussianBlur(view, (0, 0), sigma)) ** 2 for view in views]
    weights = np.array([cv2.GaussianBlur(one, (0, 0), 2 * sigma) for one in contrast]) + 1e-12
    return (weights * views).sum(axis=0) / weights.sum(axis=0)
