"""Each numerical part against a slow, plain version of itself."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import map_coordinates

from flimfuse.processing.runtime.torch_support import Adam
from flimfuse.processing.sisifus import interpolate
from flimfuse.processing.sisifus.covariance import FIRST_FEATURE, Covariance
from flimfuse.processing.sisifus.guide import COARSE_FEATURES, curvature
from flimfuse.processing.sisifus.kriging import Kriging
from flimfuse.processing.sisifus.lattice import Lattice
from flimfuse.processing.sisifus.local_prior import LocalPrior
from flimfuse.processing.sisifus.render import render

SEEDS = st.integers(0, 999)


@given(SEEDS, st.booleans())
def test_interpolation_on_uneven_rows_and_columns_is_bilinear(seed, mirrored):
    rng = np.random.default_rng(seed)
    ys, xs = (np.r_[0, np.sort(rng.uniform(1, end - 1, 4)), end] for end in (20, 30))
    xs = xs[::-1] if mirrored else xs
    values, positions = rng.random((6, 6)), np.stack(np.meshgrid(ys, xs, indexing="ij"), axis=-1)
    expected = RegularGridInterpolator((ys, xs), values)(np.moveaxis(np.indices((21, 31)), 0, -1))
    np.testing.assert_allclose(interpolate(values, (21, 31), positions), expected, atol=1e-6)


def test_interpolation_bridges_a_dead_sample():
    plane = np.add.outer(np.arange(20.0), 2 * np.arange(20.0))
    samples = plane[::4, ::4].copy()
    samples[2, 2] = np.nan
    np.testing.assert_allclose(interpolate(samples, (20, 20))[:17, :17], plane[:17, :17], atol=1e-5)


@given(SEEDS)
def test_curvature_comes_from_the_hessians_eigenvalues(seed):
    a, b, c = np.random.default_rng(seed).normal(size=3)
    y, x = np.mgrid[-2:3, -2:3]
    low, high = 2 * np.linalg.eigvalsh([[a, c], [c, b]])
    found = curvature((a * y * y / 2 + b * x * x / 2 + c * x * y).astype(np.float32))[:, 2, 2]
    np.testing.assert_allclose(found, [max(-high, 0), max(-low, 0) - max(-high, 0), max(high, 0)], atol=1e-4)


@given(st.integers(1, 210), st.integers(1, 40), st.integers(1, 9), SEEDS)
def test_the_rendering_pass_matches_its_formula(height, width, cell, seed):
    rng = np.random.default_rng(seed)

    def planes(count, step):
        nodes = rng.random((count, (height - 1) // step + 2, (width - 1) // step + 2), np.float32)
        return nodes, np.array(
            [map_coordinates(p, np.indices((height, width)) / step, order=1) for p in nodes]
        )

    (coarse, _), (nodes, (offset, slope, error)) = planes(COARSE_FEATURES, 2), planes(3, cell)
    light, output = rng.random((height, width), np.float32), rng.normal(size=4)
    hidden = rng.normal(size=(4, COARSE_FEATURES + 2)).astype(np.float32)
    at_nodes = np.pad(light, (0, 2), "edge")[::2, ::2]
    units = np.dstack([at_nodes, *coarse, np.ones_like(at_nodes)]) @ hidden.T
    exact, steepness = np.maximum(units, 0) @ output, (units > 0) @ (output * hidden[:, 0])
    base, rise = (
        map_coordinates(plane, np.indices(light.shape) / 2, order=1)
        for plane in (exact - steepness * at_nodes, steepness)
    )
    prior = base + rise * light
    expected = [(prior + offset + slope * light).clip(-2, 2), error]
    np.testing.assert_allclose(
        render(light, coarse, hidden, output, nodes, cell, (-2, 2)), expected, atol=1e-4
    )


@given(SEEDS)
def test_held_out_terms_are_those_of_a_prior_that_never_had_the_sample(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 39, (100, 2)).astype(np.float32)
    weight, (residual, light, prior) = 1 + rng.random(100, np.float32), rng.random((3, 100), np.float32) - 0.5
    first = np.array([0])
    with_it, without = (
        LocalPrior(Lattice(4, (11, 11), 1.0), points, w, residual, light, prior, 2.0).held_out_terms(
            first, prior[:1]
        )
        for w in (weight, weight * (np.arange(100) > 0))
    )
    np.testing.assert_allclose(with_it, without, atol=1e-4)


def test_kriging_matches_the_textbook_formulae():
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    described = rng.normal(size=(50, FIRST_FEATURE + 4)).astype(np.float32)
    values, stated = rng.normal(size=40), rng.uniform(0.1, 0.5, 40)
    model = Covariance(3, 1.0, 0.2, cpu)
    (mean, variance), near, (miss, _, noise) = Kriging(model, described[:40], values, stated, cpu).predict(
        described[40:]
    )
    with torch.no_grad():
        places = model.places(torch.from_numpy(described), torch.zeros(2))
        full, prior = model.between(places, places).double().numpy(), places.mean.numpy()
    assert np.linalg.eigvalsh(full).min() > 0
    system, centred = full[np.ix_(near, near)] + np.diag(noise), (values - prior[:40])[near]
    gain = np.linalg.solve(system, full[near, 40:]).T
    np.testing.assert_allclose(mean, prior[40:] + gain @ centred, atol=1e-3)
    np.testing.assert_allclose(variance, np.diag(full[40:, 40:] - gain @ full[near, 40:]), atol=0.02)
    refitted = system[0, 1:] @ np.linalg.solve(system[1:, 1:], centred[1:])
    assert miss[0] == pytest.approx(centred[0] - refitted, abs=1e-3)


def test_adam_matches_torchs():
    ours, theirs = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    optimiser, peer = Adam([ours], 0.1, 30), torch.optim.Adam([theirs], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(peer, 30)
    for _ in range(30):
        optimiser.step([4 * ours.detach() ** 3])
        theirs.grad = 4 * theirs.detach() ** 3
        peer.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs)
