"""Training examples for SRI-Net: patches of cell images, given lifetimes, binned, and made noisy."""

from collections.abc import Sequence

import cv2
import numpy as np

from flimfuse.core.decay import USUAL_LIFETIMES_NS, amplitude_lifetime
from flimfuse.core.images import block_sums
from flimfuse.processing.sri_flimnet.features import enlarged, features
from flimfuse.simulators.drawn_cells import draw_cells
from flimfuse.simulators.scenes import make_scene

PATCH = 24
_FIELD = (192, 192)
_KINDS = ("membranes", "vesicles", "fret-cells", "beads")


def drawn_image(seed: int) -> np.ndarray:
    """A (channel, y, x) image: stained cells or, one time in six, the layers of a simulator's scene."""
    if seed % 6 < 5:
        return draw_cells(_FIELD, seed)
    light = make_scene(_KINDS[seed // 6 % len(_KINDS)], _FIELD, seed).light
    return light / light.max()


def example(images: Sequence[np.ndarray], factor: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The network's inputs, and fine planes to score its outputs with.

    The planes are the truth less the enlarged base, the contrast, the same difference for log photons, and
    how much each pixel counts towards the lifetime and towards the photons.
    """
    light = _patch(images, PATCH * factor, rng)
    lifetimes, fine = _lifetimes(light.shape, rng), light.sum(axis=0)
    if rng.random() < 0.7:
        truth = amplitude_lifetime(light, lifetimes)
        shares = fine / truth
    else:  # as a fit of one exponential sees it
        truth, shares = (light * lifetimes).sum(axis=0) / fine, fine
    peak = fine.max()
    fine *= 10 ** rng.uniform(1.8, 5.3) / peak / factor**2
    photons = rng.poisson(block_sums(fine, factor)).astype(np.float64)
    values = block_sums(shares * truth, factor) / block_sums(shares, factor)
    noise = np.minimum(rng.uniform(1, 2) / np.sqrt(photons + 1), 0.6)
    values = values * np.exp(noise * rng.standard_normal(noise.shape) - noise**2 / 2)
    errors = values * np.hypot(noise * rng.uniform(0.85, 1.3), 0.04 * rng.random() * (rng.random() < 0.4))

    dark = photons < min(rng.choice([4, 4, 20, 100]), np.quantile(photons, 0.9))
    dead = _dead(rng) & (photons < photons.max())
    values[dark | dead] = np.nan
    photons[dead | (dark & (rng.random() < 0.7))] = 0
    counted = rng.random() < 0.85
    seen = features(values, errors if rng.random() < 0.75 else None, photons if counted else None)

    miss = truth - enlarged(seen.base, factor)
    weight = fine**2 / (fine**2 + (0.015 * fine.max()) ** 2)
    usual = np.average(np.abs(miss), weights=weight) + 0.02 * np.average(truth, weights=weight)
    planes = [
        miss,
        enlarged(seen.contrast, factor, cv2.INTER_LINEAR),
        np.log(fine * factor**2 + 1) - enlarged(seen.log_photons, factor),
        weight / usual,
        counted * (0.2 + weight),
    ]
    return [seen.inputs, np.array(planes, np.float32)]


def _patch(images: Sequence[np.ndarray], side: int, rng: np.random.Generator) -> np.ndarray:
    """Some of an image's channels at new strengths, turned at random. Of two places, the brighter."""
    image = images[int(rng.integers(len(images)))]
    count = rng.choice([1, 2, 3, 4], p=[0.1, 0.25, 0.3, 0.35])
    chosen = rng.permutation(len(image))[:count]
    corners = rng.integers(0, np.subtract(image.shape[1:], side) + 1, (2, 2))
    patch = max((image[chosen, y : y + side, x : x + side] for y, x in corners), key=np.sum)
    patch = np.rot90(patch, int(rng.integers(4)), (1, 2))[:, :: rng.choice([1, -1])]
    floors = 10 ** rng.uniform(-4, -1.3) * rng.uniform(0.2, 1, (len(patch), 1, 1))
    return (np.exp(rng.normal(0, 0.4, floors.shape)) * (patch + floors)).astype(np.float32)


def _lifetimes(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """One lifetime a channel, as in the paper; or closer ones, or ones that drift or step over the field."""
    logs = np.log(rng.uniform(*USUAL_LIFETIMES_NS, (shape[0], 1, 1))) * (
        1 if rng.random() < 0.7 else rng.random()
    )
    if rng.random() < (0.7 if shape[0] == 1 else 0.2):
        knots = rng.standard_normal([rng.integers(2, 9)] * 2)
        field = cv2.resize(knots, shape[1:], interpolation=cv2.INTER_CUBIC)
        field = np.tanh(rng.uniform(3, 20) * field) if rng.random() < 0.4 else field
        logs = logs + rng.normal(0, 0.15, logs.shape) * field
    return np.exp(logs).astype(np.float32)


def _dead(rng: np.random.Generator) -> np.ndarray:
    """Pixels that a sensor lacks: none, scattered ones, or those and every other pair of columns."""
    kind = rng.random()
    dead = rng.random((PATCH, PATCH)) < (rng.uniform(0, 0.15) if kind < 0.25 else 0)
    if kind < 0.1:
        dead |= (np.arange(PATCH) + rng.integers(4)) % 4 < 2
    return dead.T if rng.random() < 0.5 else dead
