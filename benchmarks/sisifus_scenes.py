"""Scenes with a known lifetime for the SiSIFUS benchmarks: drawn, or made from real cell images."""

from dataclasses import dataclass

import cv2
import numpy as np
import tifffile
from common import DATA
from scipy import ndimage
from skimage.segmentation import watershed

from flimfuse.simulators.scenes import make_scene

DRAWN = ("membranes", "beads", "fret-cells", "unrelated", "uniform")
FROM_CELLS = ("two-stains", "three-stains", "cell-by-cell", "cells-unrelated")


@dataclass
class Case:
    intensity: np.ndarray
    lifetime: np.ndarray
    std: np.ndarray
    positions: np.ndarray | None
    truth: np.ndarray
    foreground: np.ndarray

    def rms(self, image):
        return float(np.sqrt(np.mean((image - self.truth)[self.foreground] ** 2)))

    def coverage(self, result):
        return float(
            np.mean((abs(result.lifetime - self.truth) < 1.96 * result.lifetime_std)[self.foreground])
        )


def kinds():
    return DRAWN + (FROM_CELLS if (DATA / "cells").exists() else ())


def make_case(kind, factor, photons, seed=0, shape=(256, 256)):
    """A noisy pair with ``photons`` in an average foreground sample. A factor of None is the FLIMera."""
    rng = np.random.default_rng([seed, factor or 0, photons])
    if kind in DRAWN:
        scene = make_scene(kind, shape, seed)
        brightness, truth = scene.brightness, scene.lifetime
    else:
        brightness, truth = _from_cells(kind, shape, np.random.default_rng(seed))
    foreground = brightness > 0.15 * np.percentile(brightness, 99)
    brightness = brightness / brightness[foreground].mean()
    intensity = rng.poisson(400 * brightness) + rng.normal(100, 2, shape)
    columns = np.arange(0, shape[1], factor or 4)
    y, x = np.meshgrid(
        np.arange(0, shape[0], factor or 4), columns if factor else columns[columns % 16 < 8], indexing="ij"
    )
    counts = rng.poisson(photons * brightness[y, x]).astype(float)
    counts[(counts < 3) | (rng.random(y.shape) < (0 if factor else 0.11))] = np.nan
    lifetime = truth[y, x] * rng.gamma(counts) / counts
    positions = None if factor else np.stack([y, x], axis=-1)
    return Case(intensity, lifetime, lifetime / np.sqrt(counts), positions, truth, foreground)


def shared_case(name):
    scene = np.load(DATA / "scenes" / f"{name}.npz")
    return Case(*(scene.get(k) for k in ("intensity", "lifetime", "lifetime_std", "", "truth", "foreground")))


def _from_cells(kind, shape, rng):
    if kind in ("two-stains", "cells-unrelated"):
        field = rng.choice(["800_A6_1", "89_B5_1"])
        files = [DATA / "cells" / "hpa" / f"{field}_{colour}.jpg" for colour in ("blue", "yellow")]
        stains = [cv2.pyrDown(cv2.imread(str(file)).max(axis=2).astype(np.float32)) for file in files]
    else:
        stains = [tifffile.imread(DATA / "cells" / "human_cc0" / f"d{i}.tif") for i in range(3)]
    stains = np.array([ndimage.gaussian_filter(stain.astype(float), 0.8) for stain in stains])
    stains = np.maximum(stains - np.percentile(stains, 2, axis=(1, 2), keepdims=True), 0)
    stains = stains / np.percentile(stains, 99, axis=(1, 2), keepdims=True) + 0.005
    corners = rng.integers(0, np.subtract(stains.shape[1:], shape) + 1, (4, 2))
    stains = max((stains[:, y : y + shape[0], x : x + shape[1]] for y, x in corners), key=np.sum)
    brightness = stains.sum(axis=0)
    if kind == "cells-unrelated":
        drift = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(12, 24))
        return brightness, 2.2 * np.exp(0.15 * drift / drift.std())
    if kind == "cell-by-cell":
        nuclei, count = ndimage.label(ndimage.gaussian_filter(stains[0], 1.5) > 0.3)
        cells = watershed(-ndimage.gaussian_filter(brightness, 1.5), nuclei)
        return brightness, ndimage.gaussian_filter(rng.uniform(1.5, 2.9, count + 1)[cells], 1.0)
    return brightness, np.tensordot([3.4, 1.5, 2.3][: len(stains)], stains, 1) / brightness
