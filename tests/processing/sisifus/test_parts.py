"""Each numerical part against a slow, plain version of itself."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import map_coordinates

from flimfuse.processing.runtime.torch_support import descend
from flimfuse.processing.sisifus import interpolate
from flimfuse.processing.sisifus.bounded_window import CONTRAST, LENGTH, BoundedWindow
from flimfuse.processing.sisifus.covariance import FIRST_FEATURE, Covariance
from flimfuse.processing.sisifus.guide import FEATURES, curvature
from flimfuse.processing.sisifus.kriging import Kriging
from flimfuse.processing.sisifus.local_prior import local_prior
from flimfuse.processing.sisifus.render import render
from flimfuse.processing.sisifus.samples import checked_samples
from flimfuse.processing.sisifus.shallow_prior import HINGES, UNITS, _normal_equations

SEEDS = st.integers(0, 999)


@given(SEEDS, st.booleans())
def test_interpolation_on_uneven_rows_and_columns_is_bilinear(seed, mirrored):
    rng = np.random.default_rng(seed)
    places = (np.sort(rng.uniform(1, end - 1, 4)).astype(np.float32) for end in (20, 30))  # as they are kept
    ys, xs = (np.r_[0, inner.astype(float), end] for inner, end in zip(places, (20, 30), strict=True))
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


def lattice_under(points, shape):
    return checked_samples(shape, np.ones(len(points)), positions=points).lattice


@given(st.integers(1, 210), st.integers(1, 40), st.integers(1, 9), SEEDS)
def test_the_rendering_pass_matches_its_formula(height, width, cell, seed):
    rng, pixels, fine = np.random.default_rng(seed), np.indices((height, width)), (cell + 1) // 2

    def planes(count, step):
        return rng.random((count, (height - 1) // step + 2, (width - 1) // step + 2), np.float32)

    def enlarged(nodes, step):
        return [map_coordinates(plane, pixels / step, order=1) for plane in nodes]

    coarse, nodes, detail = planes(FEATURES, 2), planes(3, cell), planes(1, fine)
    light = rng.random((height, width), np.float32)
    units = rng.normal(size=(1 + len(HINGES), FEATURES + 2)).astype(np.float32)
    units[1:, :FEATURES] *= [hinge != 0 for hinge, _ in HINGES]
    inputs = np.dstack([*coarse, np.ones_like(coarse[0])]) @ units[:, :-1].T
    active = (inputs > 0) | (np.arange(len(units)) == 0)
    exact, steepness = (inputs * active) @ units[:, -1], active @ (units[:, -1] * units[:, 0])
    base, rise = enlarged([exact - steepness * coarse[0], steepness], 2)
    offset, slope, error = enlarged(nodes, cell)
    total = base + offset + (rise + slope) * light + enlarged(detail, fine)[0]
    samples = SimpleNamespace(units=(1.0, 0.5), limits=(-2.0, 2.0))
    found = render(light, (coarse.swapaxes(0, 1).copy(), nodes, detail), (cell, fine), units, samples)
    np.testing.assert_allclose(found, [(1 + total / 2).clip(-2, 2), error / 2], atol=1e-4)


@given(SEEDS, st.integers(1, 500))
def test_the_normal_equations_are_those_of_units_less_their_blocks_means(seed, count):
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(UNITS, FEATURES + 1)).astype(np.float32)
    features, (values, weight) = (
        rng.random((FEATURES, count), np.float32),
        rng.random((2, count), np.float32) + 0.1,
    )
    block, units = rng.integers(300, size=count), hidden @ np.vstack([features, np.ones(count)])
    rows = np.vstack([units[:FEATURES], units[FEATURES:].clip(0), values])
    together = (block[:, None] == block) * weight[:, None]
    rows = rows - rows @ together / together.sum(axis=0)
    found = _normal_equations(hidden, features, values, np.sqrt(weight), block, block.max() + 1)
    np.testing.assert_allclose(found, rows * weight @ rows.T, atol=0.02)


@given(SEEDS)
def test_the_bounded_window_is_the_product_of_its_steps(seed):
    rng, lattice = np.random.default_rng(seed), lattice_under(2.0 * np.argwhere(np.ones((6, 7))), (12, 14))
    brightness, plane = rng.random((2, *lattice.shape), np.float32)

    def along(line):
        way = np.cumsum(1 / LENGTH + CONTRAST * abs(np.diff(line, prepend=0)))
        return np.exp(-abs(way[:, None] - way))

    lattice.spacing = lattice.cell
    rows = np.array([along(line) @ values for line, values in zip(brightness, plane, strict=True)])
    expected = [along(line) @ values for line, values in zip(brightness.T, rows.T, strict=True)]
    np.testing.assert_allclose(
        BoundedWindow(lattice, brightness)(plane, np.empty_like(plane)).T, expected, rtol=1e-4
    )


def test_a_held_out_prediction_hardly_knows_its_own_sample():
    rng, lattice = np.random.default_rng(0), lattice_under(4.0 * np.argwhere(np.ones((60, 60))), (240, 240))
    rows = rng.normal(size=(3, 3600)).astype(np.float32)
    rows[0] += np.sin(np.arange(3600) % 60)
    window, weight, moved = (
        BoundedWindow(lattice, np.zeros((121, 121), np.float32)),
        np.ones(3600, np.float32),
        [],
    )
    for step in (0, 3):
        rows[0, 1830] += step
        moved.append([lattice.at_samples(p.offset)[1830] for p in local_prior(lattice, window, weight, rows)])
    with_it, without = abs(np.diff(moved, axis=0)[0])
    assert without < 0.05 * with_it


def test_descent_is_torchs_adam_on_a_cosine():
    ours, theirs = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    descend([ours], lambda _: [4 * ours.detach() ** 3], 30, 0.1)
    peer = torch.optim.Adam([theirs], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(peer, 30)
    for _ in range(30):
        theirs.grad = 4 * theirs.detach() ** 3
        peer.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs)


def test_kriging_matches_the_textbook_formulae():
    rng, cpu = np.random.default_rng(0), torch.device("cpu")
    described = rng.normal(size=(50, FIRST_FEATURE + 4)).astype(np.float32)
    values, stated = rng.normal(size=40), rng.uniform(0.1, 0.5, 40)
    model = Covariance(3, 1.0, 0.2, cpu)
    (mean, variance), near, (miss, _) = Kriging(model, described[:40], values, stated).predict(described[40:])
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
