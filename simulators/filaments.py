"""Drawn filaments, such as microtubules."""

import math

import cv2
import numpy as np

from flimfuse.core.images import FWHM_PER_SIGMA

_STEP_PX = 0.7
_SPLAT_VARIANCE = 1 / 6  # what sharing a point among four pixels adds, in pixels²


def draw_filaments(
    shape: tuple[int, int],
    *,
    spacing_px: float,
    length_px: float,
    width_px: float = 2.0,
    bend_radius_px: float = math.inf,
    brightness_spread: float = 0.0,
    unevenness: float = 0.0,
    label_px: float = 10.0,
    seed: int | np.random.Generator = 0,
) -> np.ndarray:
    """Filaments at random places and angles, as float32. Crossing ones add, and the field wraps around.

    There is one pixel of filament to ``spacing_px`` pixels of area. Each is ``length_px`` long, with a
    Gaussian cross-section of FWHM ``width_px`` that sums to its brightness, on average 1. Its curvature
    wanders with an rms of 1 / ``bend_radius_px``. The logarithm of the brightness has a standard deviation
    of ``brightness_spread`` between filaments, and of ``unevenness`` along one, where it changes about
    every ``label_px``.

    >>> image = draw_filaments((200, 200), spacing_px=50, length_px=100)
    >>> round(float(image.mean()), 3)
    0.02
    """
    rng = np.random.default_rng(seed)
    count, steps = max(1, round(math.prod(shape) / spacing_px / length_px)), math.ceil(length_px / _STEP_PX)
    step = length_px / steps
    curvature = _wander(count, steps, min(bend_radius_px / 2, length_px) / step, rng) / bend_radius_px
    angle = rng.uniform(0, 2 * np.pi, (count, 1)) + step * curvature.cumsum(axis=1)
    y, x = (
        rng.uniform(0, side, (count, 1)) + step * along(angle).cumsum(axis=1)
        for side, along in zip(shape, (np.sin, np.cos), strict=True)
    )
    level = brightness_spread * rng.standard_normal((count, 1))
    level = level + unevenness * _wander(count, steps, label_px / step, rng)
    light = step * np.exp(level - (brightness_spread**2 + unevenness**2) / 2)
    sigma = math.sqrt(max((width_px / FWHM_PER_SIGMA) ** 2 - _SPLAT_VARIANCE, 0.01))
    edge = math.ceil(4 * sigma)
    wrapped = np.pad(_splat(shape, y.ravel(), x.ravel(), light.ravel()), edge, "wrap")
    return cv2.GaussianBlur(wrapped, (0, 0), sigma)[edge:-edge, edge:-edge].copy()


def _wander(count: int, steps: int, every: float, rng: np.random.Generator) -> np.ndarray:
    """(count, steps) of smooth noise with about unit variance, which changes ``every`` so many steps."""
    knots = rng.standard_normal((count, math.ceil(steps / every) + 1))
    return cv2.resize(knots, (steps, count), interpolation=cv2.INTER_CUBIC)


def _splat(shape: tuple[int, int], y: np.ndarray, x: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Each point's light, shared among the four pixels around it."""
    image = np.zeros(math.prod(shape), np.float32)
    for row in (np.floor(y), np.floor(y) + 1):
        for column in (np.floor(x), np.floor(x) + 1):
            share = light * (1 - abs(y - row)) * (1 - abs(x - column))
            index = row.astype(int) % shape[0] * shape[1] + column.astype(int) % shape[1]
            np.add.at(image, index, share.astype(np.float32))
    return image.reshape(shape)
