from types import SimpleNamespace

import numpy as np
import pytest

from flimfuse.simulators.scenes import make_scene


@pytest.fixture(scope="session")
def observe():
    """Draws a scene and measures it: each sample is the mean arrival time of a Poisson number of photons."""

    def draw(kind="membranes", shape=(96, 128), factor=4, photons=300, seed=3, positions=None):
        scene, rng = make_scene(kind, shape, seed), np.random.default_rng(seed)
        lit = scene.brightness > 0.15 * np.percentile(scene.brightness, 99)
        light, truth = scene.brightness / scene.brightness[lit].mean(), scene.lifetime
        at = np.s_[::factor, ::factor]
        if positions is not None:
            at = tuple(np.moveaxis(np.rint(positions).astype(int), -1, 0))
        counts = rng.poisson(photons * light[at]) + 2.0
        lifetime = truth[at] * rng.gamma(counts) / counts
        return SimpleNamespace(
            intensity=rng.poisson(400 * light) + 100.0,
            lifetime=lifetime,
            std=lifetime / np.sqrt(counts),
            photons=counts,
            truth=truth,
            lit=lit,
            rms=lambda image: np.sqrt(np.mean((image - truth)[lit] ** 2)),
            coverage=lambda out: np.mean((abs(out.lifetime - truth) < 1.96 * out.lifetime_std)[lit]),
        )

    return draw


@pytest.fixture(scope="session")
def paired_columns():
    """The FLIMera's layout on an image of some shape: two live columns, then two dead."""

    def positions(shape):
        columns = np.arange(0, shape[1], 4)
        return np.stack(np.meshgrid(np.arange(0, shape[0], 4), columns[columns % 16 < 8], indexing="ij"), -1)

    return positions
