"""Each numerical step against brute force."""

import doctest
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flimfuse.processing.example_based import propagation, ridges, sharpen
from flimfuse.processing.example_based.agreement import agreement
from flimfuse.processing.example_based.examples import Examples
from flimfuse.processing.example_based.library import build_library
from flimfuse.processing.example_based.preparation import noise_variance
from flimfuse.processing.example_based.search import build_index

seeds = st.integers(0, 2**32 - 1)


def marginals(evidence, edges, tables):
    nodes, labels = evidence.shape
    states = np.array(list(itertools.product(range(labels), repeat=nodes)))
    weights = evidence[np.arange(nodes), states].prod(axis=1, dtype=float)
    for (i, j), table in zip(edges, tables, strict=True):
        weights *= table[states[:, i], states[:, j]]
    return np.array([np.bincount(column, weights) for column in states.T]) / weights.sum()


@pytest.mark.parametrize("module", [propagation, ridges, sharpen])
def test_the_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@given(seeds, st.integers(2, 7))
def test_propagation_is_exact_on_a_tree(seed, nodes):
    rng = np.random.default_rng(seed)
    edges = rng.permutation([rng.permutation([node, rng.integers(node)]) for node in range(1, nodes)])
    evidence, tables = (
        np.float32(rng.lognormal(0, 2, (nodes, 3))),
        np.float32(rng.lognormal(0, 2, (nodes - 1, 3, 3))),
    )
    found = propagation.beliefs(evidence, edges, tables, rounds=nodes)
    np.testing.assert_allclose(found, marginals(evidence, edges, tables), atol=1e-5)


def test_the_tables_compare_the_shared_strips_and_propagation_is_close_on_their_loops():
    rng = np.random.default_rng(0)
    twins, lattice = rng.random((8, 3, 6, 6), np.float32) ** 4, np.array([[0, 1, 2], [3, 4, 5], [6, 7, -1]])
    edges, tables = agreement(twins.reshape(8, 3, 36), lattice, strip=2)
    assert sorted(edges.tolist()) == sorted(
        [[i, i + 3] for i in range(5)] + [[i, i + 1] for i in (0, 1, 3, 4, 6)]
    )
    for (i, j), table in zip(edges, tables, strict=True):
        a, b = (twins[i, :, -2:], twins[j, :, :2]) if j == i + 3 else (twins[i, ..., -2:], twins[j, ..., :2])
        squares = ((a[:, None] - b) ** 2).sum(axis=(2, 3)) / ((twins[[i, j], 0] ** 2).sum() * 2 / 3)
        np.testing.assert_allclose(table, 1 / (1 + squares) ** 2, rtol=1e-4)
    evidence = rng.random((8, 3), np.float32)
    exact = marginals(evidence, edges, tables)
    assert abs(propagation.beliefs(evidence, edges, tables) - exact).max() < 0.005
    assert abs(evidence / evidence.sum(axis=1, keepdims=True) - exact).max() > 0.05


@pytest.mark.parametrize(("size", "least_recall"), [(300, 1), (4000, 1), (40_000, 0.95)])
def test_the_search_finds_what_brute_force_does(size, least_recall):
    vectors = np.float32(np.random.default_rng(0).normal(size=(size + 100, 12)) * 0.7 ** np.arange(12))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, vectors = 3 * vectors[:100], vectors[100:]
    index, order = build_index(vectors)
    products, rows = index.nearest(queries, 10)
    every = queries @ vectors.T
    np.testing.assert_allclose(products, np.take_along_axis(every, order[rows], 1), atol=1e-5)
    assert (np.diff(products) <= 0).all() and all(len(set(row)) == 10 for row in rows)
    assert (products >= np.partition(every, -10)[:, -10, None] - 1e-5).mean() >= least_recall


@pytest.mark.parametrize("factor", [2, 3])
def test_a_patch_in_any_orientation_finds_its_own_twin_the_right_way_round(factor):
    rng = np.random.default_rng(0)
    blurred, sharp = rng.random((24, 24), np.float32), rng.random((24 * factor,) * 2, np.float32)
    library = build_library(Examples(blurred[None], sharp[None]), blur_px=2, extent=0.6)
    for turns, mirror in itertools.product(range(4), (1, -1)):
        image, truth = (np.rot90(each, turns)[::mirror].copy() for each in (blurred, sharp))
        descriptors, turned = library.window.describe(image, np.array([9 * 24 + 13]))
        twin = library.twins(library.index.nearest(descriptors, 1)[1], turned)
        np.testing.assert_array_equal(
            twin[0, 0], truth[8 * factor : 11 * factor, 12 * factor : 15 * factor].ravel()
        )


def test_noise_is_measured_under_filaments(arcs):
    clean = np.float32(arcs(0, (80, 80), photons=10_000)[0] / 10_000)
    noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape).astype(np.float32)
    assert np.sqrt(noise_variance(noisy).mean()) == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(("pixel_nm", "blur_nm"), [(200, 300), (100, 450), (50, 400)])
def test_the_width_of_ridges_is_measured_without_a_guess(arcs, pixel_nm, blur_nm):
    image = np.float32(arcs(1, (72, 72), pixel_nm, blur_nm, count=2)[0])
    expected = np.sqrt(blur_nm**2 + 60**2 + 8 * np.log(2) * pixel_nm**2 / 12)
    assert ridges.measure_ridges(image).width_px * pixel_nm == pytest.approx(expected, rel=0.04)
