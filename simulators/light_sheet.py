"""A specimen under a light sheet that enters from the top, and under one that enters from the bottom."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model

_BLUR_STEPS = 8


class LightSheet(Model):
    """How a view worsens along its light path s, which is 0 at entry, ½ at the boundary and 1 at exit.

    The damage is ``D = clip((s − onset) / rise, 0, 1)``. The view is blurred by a Gaussian of σ
    ``blur_px · D``, dimmed by ``exp(−absorption · D)``, and gains ``haze · D`` of the mean brightness.
    Each view has ``ghosts``: sharp patches copied from elsewhere to beyond s = 0.7, even past the exit.
    """

    blur_px: float = Field(4.0, ge=0, le=100)
    onset: float = Field(0.3, ge=0, le=0.5)
    rise: float = Field(0.6, gt=0)
    absorption: float = Field(0.5, ge=0)
    haze: float = Field(0.1, ge=0)
    ghosts: int = Field(2, ge=0, le=100)
    ghost_brightness: float = Field(1.5, ge=0)
    photons: float = Field(300.0, gt=0, le=1e9)
    read_noise: float = Field(2.0, ge=0)
    offset: float = 100.0
    fills_field: bool = False


@dataclass(frozen=True, eq=False)
class DualViews:
    """The two views, the image that is free of damage and noise, and where the ghosts and the specimen are.

    ``boundary`` is the row of each column at which the views are equally good.
    """

    top: np.ndarray
    bottom: np.ndarray
    truth: np.ndarray
    boundary: np.ndarray
    ghosts: np.ndarray
    specimen: np.ndarray


def dual_views(scene: ArrayLike, sheet: LightSheet | None = None, *, seed: int = 0) -> DualViews:
    """Cut an ellipsoid from a sharp (y, x) or (z, y, x) scene, and image it from both sides, as float32.

    The boundary is a random smooth surface. A view is in photons, of which the scene's mean is
    ``sheet.photons``, with shot noise, read noise and an offset.

    >>> dual_views(np.random.default_rng(0).random((64, 48))).boundary.shape
    (48,)
    """
    sheet, rng = sheet or LightSheet(), np.random.default_rng(seed)
    light = real_array(scene, "scene").astype(np.float32)
    if light.ndim not in (2, 3) or not (np.isfinite(light).all() and light.min() >= 0 and light.any()):
        raise FlimfuseError(
            f"The scene ({shape_text(light.shape)}) must be an image or a volume of light: "
            "finite, not negative and not all dark."
        )
    stack = light.reshape(-1, *light.shape[-2:]) * (sheet.photons / light.mean())
    depth, height, width = stack.shape
    z, x = np.linspace(-1, 1, depth + 2)[1:-1, None], np.linspace(-1, 1, width)
    turn = rng.uniform(0, 2 * np.pi, 2)
    wave = 0.2 * np.sin(rng.uniform(2, 5) * x + z + turn[0]) + 0.06 * np.sin(9 * x - z + turn[1])
    middle = height * (0.5 + (0 if sheet.fills_field else rng.uniform(-0.08, 0.08)) * x)
    ellipsoid = 0.34 * np.sqrt(np.clip(1 - (x / 0.85) ** 2 - (z / 0.95) ** 2, 0, 1))
    reach = height * (np.full_like(ellipsoid, 0.51) if sheet.fills_field else ellipsoid)
    boundary = middle + reach * (wave + rng.uniform(-0.3, 0.3))
    slices = [
        _slice(image, middle - half, seam, middle + half, sheet, rng)
        for image, half, seam in zip(stack, reach, boundary, strict=True)
    ]
    top, bottom, truth, ghosts, specimen = (
        np.reshape(part, light.shape) for part in zip(*slices, strict=True)
    )
    return DualViews(top, bottom, truth, boundary.reshape(*light.shape[:-2], width), ghosts, specimen)


def _slice(
    scene: np.ndarray,
    first: np.ndarray,
    boundary: np.ndarray,
    last: np.ndarray,
    sheet: LightSheet,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    rows = np.arange(len(scene))[:, None]
    specimen = (rows > first) & (rows < last)
    span = np.maximum(np.where(rows < boundary, boundary - first, last - boundary), 1)
    path = (0.5 + 0.5 * (rows - boundary) / span).astype(np.float32)
    sharp = scene * specimen
    blurred = [sharp] + [
        cv2.GaussianBlur(sharp, (0, 0), sheet.blur_px * step / _BLUR_STEPS + 1e-6)
        for step in range(1, _BLUR_STEPS + 1)
    ]
    views, haunted = [], np.zeros(scene.shape, bool)
    for along in (path, 1 - path):
        damage = np.clip((along - sheet.onset) / sheet.rise, 0, 1)
        view = sum(
            image * np.clip(1 - np.abs(damage * _BLUR_STEPS - n), 0, 1) for n, image in enumerate(blurred)
        )
        view = view * np.exp(-sheet.absorption * damage) + sheet.haze * sheet.photons * damage * specimen
        patches = _patches((along > 0.7) & (along < 1.3) & (last - first > 8), sheet.ghosts, rng)
        view += sheet.ghost_brightness * patches * np.roll(scene, rng.integers(scene.shape) // 2 + 9, (0, 1))
        noisy = rng.poisson(view) + sheet.read_noise * rng.standard_normal(scene.shape) + sheet.offset
        views.append(noisy.astype(np.float32))
        haunted |= patches
    return *views, sharp + np.float32(sheet.offset), haunted, specimen


def _patches(allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Ellipses at random places, cut to where they are ``allowed``."""
    drawn, places = np.zeros(allowed.shape, np.uint8), np.argwhere(allowed)
    for y, x in rng.choice(places, count).tolist() if len(places) else ():
        down, across = (rng.uniform((0.03, 0.05), (0.08, 0.15)) * allowed.shape).astype(int).tolist()
        cv2.ellipse(drawn, (x, y), (across, down), 0, 0, 360, (1,), -1)
    return allowed & (drawn > 0)
