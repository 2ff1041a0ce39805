"""Each numerical part against a slow, plain version of itself."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from flimfuse.processing.sisifus import interpolate
from flimfuse.processing.sisifus.covariance import FIRST_FEATURE, Covariance
from flimfuse.processing.sisifus.guide import curvature
from flimfuse.processing.sisifus.kriging import Kriging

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


def test_kriging_matches_the_textbook_formulae():
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    described = rng.normal(size=(50, FIRST_FEATURE + 4)).astype(np.float32)
    values, stated = rng.normal(size=40), rng.uniform(0.1, 0.5, 40)
    model = Covariance(3, 1.0, 0.2, cpu)
    (mean, variance), near, (miss, _) = Kriging(model, described[:40], values, stated, cpu).predict(
        described[40:]
    )
    with torch.no_grad():
        places = model.places(torch.from_numpy(described), torch.zeros(2))
        full, prior = model.between(places, places).double().numpy(), places.mean.numpy()
    assert np.linalg.eigvalsh(full).min() > 0
    noise = model.noise(torch.tensor(stated[near])).detach().numpy()
    system, centred = full[np.ix_(near, near)] + np.diag(noise), (values - prior[:40])[near]
    gain = np.linalg.solve(system, full[near, 40:]).T
    np.testing.assert_allclose(mean, prior[40:] + gain @ centred, atol=1e-3)
    np.testing.assert_allclose(variance, np.diag(full[40:, 40:] - gain @ full[near, 40:]), atol=0.02)
    refitted = system[0, 1:] @ np.linalg.solve(system[1:, 1:], centred[1:])
    assert miss[0] == pytest.approx(centred[0] - refitted, abs=1e-3)
