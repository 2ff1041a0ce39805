import doctest
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from flimfuse import FlimfuseError, fuse_views
from flimfuse.processing.bigfuse import fusion
from flimfuse.processing.bigfuse.curve import best_path
from flimfuse.simulators.light_sheet import LightSheet, dual_views

PEERS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "bigfuse_cases.py"))
rms, cut = PEERS["rms"], PEERS["cut"]


def simulated(kind="clouds", shape=(192, 224), seed=0, **sheet):
    scene = PEERS["texture"](kind, shape[-2:], np.random.default_rng(seed))
    return dual_views(np.broadcast_to(scene, shape), LightSheet(**sheet), seed=seed)


VIEWS = simulated()
RESULT = fuse_views(VIEWS.top, VIEWS.bottom)


def test_the_docstrings_example_runs():
    assert doctest.testmod(fusion) == (0, 4)


@given(st.integers(0, 10**6), st.floats(0.01, 5))
def test_the_path_is_the_best_of_all(seed, stiffness):
    scores = np.random.default_rng(seed).normal(size=(4, 6))
    paths = np.array([best_path(scores, stiffness), *itertools.product(range(6), repeat=4)])
    worth = scores[np.arange(4), paths].sum(axis=1) - stiffness * (np.diff(paths) ** 2).sum(axis=1)
    assert worth[0] == pytest.approx(worth.max())


def test_the_error_is_that_of_the_true_boundary_and_ghosts_are_gone():
    """A few in a hundred miss: a ghost at the specimen's side has no tissue between it and the seam."""
    sheets, good = [{}, {"onset": 0, "rise": 1, "absorption": 0, "fills_field": True}], []
    for seed, (kind, sheet) in enumerate(itertools.product(PEERS["TEXTURES"], 2 * sheets)):
        views = simulated(kind, seed=seed, **sheet)
        fused, ideal = fuse_views(views.top, views.bottom).fused, cut(views, views.boundary)
        error = rms(fused - views.truth)
        for peer in ("wavelet_fusion", "content_fusion"):
            assert error < rms(PEERS[peer](views.top, views.bottom) - views.truth)
        good.append(error < 1.1 * rms(ideal - views.truth) and (fused == ideal)[views.ghosts].all())
    assert sum(good) >= 19


def test_a_blur_that_comes_all_at_once_is_cut_at_its_row():
    views = simulated("grain", (6, 160, 192), onset=0.5, rise=0.02, ghosts=0, photons=200)
    error = rms(fuse_views(views.top, views.bottom).fused - views.truth)
    assert error < 1.15 * rms(cut(views, views.boundary) - views.truth)


@pytest.mark.parametrize(("feather", "width"), [(None, 3), (30, 30)])
def test_only_the_feather_is_blended(feather, width):
    result = fuse_views(VIEWS.top, VIEWS.bottom, feather_px=feather)
    ahead = np.arange(192)[:, None] - result.boundary
    share, away = np.clip(0.5 - ahead / width, 0, 1), np.abs(ahead) >= width / 2
    np.testing.assert_allclose(result.fused, share * VIEWS.top + (1 - share) * VIEWS.bottom, rtol=1e-5)
    np.testing.assert_array_equal(result.fused[away], cut(VIEWS, result.boundary)[away])


def test_the_mask_is_the_specimen():
    assert (RESULT.mask & VIEWS.specimen).sum() > 0.85 * (RESULT.mask | VIEWS.specimen).sum()


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(1e-30, 0, "f4"), (1e200, 0, "f8"), (1, 1e12, "f8"), (0.05, 0, "u1"), (8, -9000, ">i2"), (1e5, 0, "u4")],
)
def test_scale_offset_and_type_do_not_matter(scale, offset, dtype):
    top, bottom = ((view.astype(float) * scale + offset).astype(dtype) for view in (VIEWS.top, VIEWS.bottom))
    result = fuse_views(top, bottom)
    assert np.median(np.abs(result.boundary - RESULT.boundary)) < 1
    np.testing.assert_array_equal(result.fused[:40], top[:40])


@pytest.mark.parametrize("side", ["bottom", "left", "right"])
def test_swapped_views_and_sideways_light_are_recognised(side):
    views = [view if side == "bottom" else view.T for view in (VIEWS.top, VIEWS.bottom)]
    for lit_from in ("auto", side):
        result = fuse_views(*(views if side == "left" else views[::-1]), lit_from=lit_from)
        assert result.lit_from == side
        np.testing.assert_allclose(result.boundary, RESULT.boundary, atol=1)
        assert rms((result.fused if side == "bottom" else result.fused.T) - RESULT.fused) < 1
        assert np.mean((result.mask if side == "bottom" else result.mask.T) == RESULT.mask) > 0.99


def test_ghosts_alone_do_not_turn_the_light_round():
    views = simulated(blur_px=0, absorption=0, haze=0)
    result = fuse_views(views.top, views.bottom)
    assert result.lit_from == "top"
    outside = views.ghosts & ~views.specimen
    assert outside.any()
    np.testing.assert_array_equal(result.fused[outside], cut(views, views.boundary)[outside])


def test_a_view_that_is_better_everywhere_is_taken_everywhere():
    sharp = simulated(fills_field=True).truth
    for poor in (gaussian_filter(sharp, 3), np.zeros_like(sharp)):
        for result in (fuse_views(sharp, poor), fuse_views(poor, sharp)):
            assert result.mask.mean() > 0.9
            assert np.mean((result.fused == sharp)[result.mask]) > 0.97


def test_a_volume_has_one_surface_through_empty_and_misleading_slices():
    views = simulated(shape=(12, 128, 128), fills_field=True)
    top, bottom = views.top.copy(), views.bottom.copy()
    top[3], bottom[3] = np.random.default_rng(0).normal(100, 2, (2, 128, 128))
    bottom[8] = gaussian_filter(top[8], 3)
    result = fuse_views(top, bottom)
    assert not result.mask[3].any()
    assert np.abs(result.boundary - views.boundary).mean(axis=1).max() < 4


@given(st.integers(0, 4), st.integers(16, 70), st.integers(16, 70), st.sampled_from([0, 0.002, 0.2, 1]))
def test_any_input_gives_a_blend_of_its_views(depth, height, width, filled):
    shape = (depth, height, width) if depth else (height, width)
    top, bottom = (np.random.default_rng(height).random((2, *shape)) < filled) * 7
    with np.errstate(all="raise", under="ignore"):
        result = fuse_views(top, bottom)
    assert result.fused.shape == result.mask.shape == shape
    assert np.isfinite(result.boundary).all()
    assert np.all(np.abs(result.fused - (top + bottom) / 2) <= np.abs(top - bottom) / 2 + 1e-5)


def test_a_large_slice_is_surveyed_on_a_coarser_grid():
    views = simulated(shape=(1101, 603), blur_px=6)
    error = rms(fuse_views(views.top, views.bottom).fused - views.truth)
    assert error < 1.1 * rms(cut(views, views.boundary) - views.truth)


@pytest.mark.parametrize(
    ("top", "bottom", "options", "words"),
    [
        (VIEWS.top, VIEWS.bottom[1:], {}, "different shapes, 192×224 and 191×224"),
        (VIEWS.top[0], VIEWS.bottom[0], {}, "its shape is 224"),
        (VIEWS.top[:9], VIEWS.bottom[:9], {}, "at least 16 pixels"),
        (VIEWS.top, np.where(VIEWS.ghosts, np.nan, 1), {}, "second view holds NaN"),
        (np.pad([[np.inf]], (600, 0)), np.ones((601, 601)), {}, "first view holds NaN or infinite"),
        (VIEWS.top * 1j, VIEWS.bottom, {}, "real numbers"),
        (*np.broadcast_to(0, (2, 9000, 9000)), {}, "the limits are"),
        (*np.broadcast_to(0, (2, 600, 2048, 2048)), {}, "streams larger ones"),
        (VIEWS.top, VIEWS.bottom, {"lit_from": "above"}, "lit_from is 'above'"),
        (VIEWS.top, VIEWS.bottom, {"feather_px": 0}, "feather_px is 0"),
    ],
)
def test_bad_input_is_refused(top, bottom, options, words):
    with pytest.raises(FlimfuseError, match=words):
        fuse_views(top, bottom, **options)


def test_the_real_projections_come_out_like_the_authors(data_file):
    names = ("top", "bottom", "authors_result")
    top, bottom, authors = (tifffile.imread(data_file(f"dual_view/mip_{name}.tif")) for name in names)
    result = fuse_views(bottom, top)
    ours, *views = (np.corrcoef(one.ravel(), authors.ravel())[0, 1] for one in (result.fused, top, bottom))
    assert result.lit_from == "bottom"
    assert ours > max(0.95, *views)
