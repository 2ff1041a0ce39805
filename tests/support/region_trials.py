"""Region tables of still cells, drawn photon by photon, against the truth."""

from typing import NamedTuple

import numpy as np
from movies import PERIOD_NS, photon_cube
from rigs import flimfuse_command

import flimfuse
from flimfuse.runs.inspection import Inspection

FACTOR, BACKGROUND = 2, 0.03
# The short and long lifetime, and the short one's share of the light in control and in treated cells.
DYES = {"single": (2.2, 2.35, 1.0, 0.0), "FRET": (0.8, 2.8, 0.4, 0.3)}


class Trial(NamedTuple):
    """Treated less control cells as a share of the truth, the whole stated error and its photon
    noise over the scatter of repeats, and 95% coverage.
    """

    difference: float
    error_ratio: float
    photon_ratio: float
    coverage: float


def cells_trial(folder, dye, photons, frames, side=96, seed=0):
    """Cells of about 100 samples each, of which every other one is treated."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side * FACTOR,) * 2)
    span = 16 * FACTOR
    cell = np.where(
        np.hypot(y % span - span / 2, x % span - span / 2) < 0.35 * span, y // span * 99 + x // span, -1
    )
    short, long, *shares = DYES[dye]
    share, light = np.where(cell % 2, shares[1], shares[0]), (cell >= 0) + 0.01
    layers = photons * np.array([share * light, (1 - share) * light])[:, ::FACTOR, ::FACTOR]
    lifetimes = np.broadcast_to(np.array([short, long])[:, None, None], layers.shape)
    cubes = np.array([photon_cube(layers, lifetimes, BACKGROUND * photons, rng) for _ in range(frames)])
    folder.mkdir(exist_ok=True)
    np.save(folder / "images.npy", rng.poisson(400 * light, (frames, *light.shape)).astype(np.uint16))
    np.save(folder / "cubes.npy", cubes)
    timing = "--bin-width-ns", PERIOD_NS / cubes.shape[-1], "--period-ns", PERIOD_NS, "--interval-s", 0.1
    flimfuse_command(
        "upsample", "images.npy", "cubes.npy", *timing, "--preset", "live", "--out", "run", cwd=folder
    )

    numbers = np.unique(cell)[1:]
    masks, treated = [cell == number for number in numbers], numbers % 2 == 1
    truth = long + (short - long) * np.where(treated, shares[1], shares[0])
    means = [Inspection(frame).means(masks) for frame in flimfuse.open_run(folder / "run")]
    figures = [[(mean.lifetime, mean.lifetime_std, mean.photon_std) for mean in row] for row in means]
    value, error, noise = np.moveaxis(figures, -1, 0)
    found, true = (part[..., treated].mean() - part[..., ~treated].mean() for part in (value, truth))
    scatter = np.sqrt(value.var(axis=0, ddof=1).mean())
    return Trial(
        found / true,
        error.mean() / scatter,
        noise.mean() / scatter,
        np.mean(np.abs(value - truth) < 1.96 * error),
    )
