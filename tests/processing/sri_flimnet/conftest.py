import numpy as np
import pytest

from flimfuse.core.decay import amplitude_lifetime
from flimfuse.core.images import block_sums
from flimfuse.processing.sri_flimnet import tau_cache
from flimfuse.simulators.drawn_cells import draw_cells


@pytest.fixture(autouse=True)
def brief_tau_net(tmp_path_factory, monkeypatch):
    """A tenth of τ-Net's training, cached for these tests alone."""
    monkeypatch.setenv("FLIMFUSE_CACHE", str(tmp_path_factory.getbasetemp() / "tau-net"))
    monkeypatch.setattr(tau_cache, "STEPS", 400)


@pytest.fixture(scope="session")
def cells():
    """Makes a fine truth with its photons, and the noisy coarse lifetimes and photons, for a factor."""
    drawn = draw_cells((144, 144), 2) + 0.002

    def make(factor, stains=drawn):
        light = 1000 * stains
        lifetimes = np.array([4.2, 1.1, 2.4, 3.0])[: len(light), None, None]
        binned = np.array([block_sums(stain, factor) for stain in light])
        photons = binned.sum(axis=0)
        noise = np.random.default_rng(0).gamma(photons + 1) / (photons + 1)
        truth = amplitude_lifetime(light, lifetimes)
        return truth, light.sum(axis=0), amplitude_lifetime(binned, lifetimes) * noise, photons

    return make
