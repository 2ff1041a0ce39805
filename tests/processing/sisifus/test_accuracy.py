"""Errors against a known truth, and against the paper's published images."""

import numpy as np
import pytest
import scipy.io
from scipy.ndimage import median_filter

import flimfuse
from flimfuse.processing.evaluation import score
from flimfuse.processing.sisifus import interpolate, upsample

BOTH = pytest.mark.parametrize("preset", ["live", "best"])


@BOTH
@pytest.mark.parametrize(
    ("name", "authors", "goal", "share_of_bilinear"),
    [
        ("organelles", 0.254, 0.165, 1.0),
        ("fret_cells", 0.263, 0.185, 1.0),
        ("unrelated", 0.316, 0.075, 0.85),
        ("membranes", 0.307, 0.19, 0.85),
    ],
)
def test_reference_scenes(data_file, preset, name, authors, goal, share_of_bilinear):
    scene = np.load(data_file(f"scenes/{name}.npz"))
    out = upsample(scene["intensity"], scene["lifetime"], scene["lifetime_std"], preset=preset)
    error, plain = (
        (image - scene["truth"])[scene["foreground"]]
        for image in (out.lifetime, interpolate(scene["lifetime"], out.lifetime.shape))
    )
    rms = np.sqrt(np.mean(error**2))
    covered = np.mean(abs(error) < 1.96 * out.lifetime_std[scene["foreground"]])
    assert rms < min(authors, share_of_bilinear * np.sqrt(np.mean(plain**2)))
    assert out.held_out_error < out.interpolation_error
    assert covered >= 0.88
    if preset == "best":
        assert rms <= goal
        assert 0.90 <= covered <= 0.98


@pytest.mark.parametrize(
    ("name", "gain"), [("convallaria", 1.0), ("skov3_scanned", 1.3), ("skov3_widefield", 1.5)]
)
def test_best_beats_the_published_image_by_what_the_readme_says(data_file, name, gain):
    data = np.load(data_file(f"sisifus/{name}.npz"))
    k, reference, limits = int(data["factor"]), data["reference"], data["limits"]
    out = upsample(data["intensity"], reference[::k, ::k].clip(*limits))
    ours, theirs = (score(image, reference, limits).psnr for image in (out.lifetime, data["published"]))
    assert round(ours - theirs, 1) >= gain


@pytest.mark.parametrize(("preset", "share"), [("live", 0.85), ("best", 0.7)])
@pytest.mark.parametrize("kind", ["membranes", "unrelated"])
@pytest.mark.parametrize(("factor", "photons"), [(4, 30), (8, 3000)])
def test_shapes_are_used_and_an_unrelated_guide_is_ignored(observe, preset, share, kind, factor, photons):
    seen = observe(kind, (192, 192), factor, photons)
    out = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset)
    assert seen.rms(out.lifetime) < share * seen.rms(interpolate(seen.lifetime, (192, 192)))
    assert seen.coverage(out) > 0.88


@BOTH
def test_paired_columns_with_dead_pixels(observe, paired_columns, preset):
    positions = paired_columns((192, 256))
    seen = observe(shape=(192, 256), positions=positions)
    seen.lifetime[np.random.default_rng(0).random(seen.lifetime.shape) < 0.11] = np.nan
    out = upsample(seen.intensity, seen.lifetime, seen.std, positions, preset)
    assert np.isfinite(out.lifetime + out.lifetime_std).all()
    assert seen.rms(out.lifetime) < 0.6 * seen.rms(interpolate(seen.lifetime, (192, 256), positions))


@BOTH
@pytest.mark.parametrize("given", [("std",), ("photons",), ("std", "photons"), ()])
def test_errors_that_grow_with_the_value_do_not_bias_it(observe, preset, given):
    seen = observe("uniform", (128, 128), 2, photons=20)
    assert np.average(seen.lifetime, weights=seen.std**-2) < 0.93 * 2.5
    std, photons = (getattr(seen, name) if name in given else None for name in ("std", "photons"))
    out = upsample(seen.intensity, seen.lifetime, std, preset=preset, photons=photons)
    assert out.lifetime.mean() == pytest.approx(2.5, rel=0.015)
    assert seen.rms(out.lifetime) < 0.2 * seen.lifetime.std()


@BOTH
def test_hot_pixels_leave_no_spots(observe, preset):
    seen = observe("unrelated", (128, 128), 4, photons=500)
    clean = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset).lifetime
    hot = np.random.default_rng(1).random(seen.lifetime.shape) < 0.03
    seen.lifetime[hot], seen.std[hot] = 8.0, 0.05
    out = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset)
    assert abs(out.lifetime - clean).max() < 0.3
    assert (abs(out.lifetime - 8) < 2.2 * out.lifetime_std)[::4, ::4][hot].all()  # the error tells of them
    assert np.median(out.lifetime_std) < 0.1


@pytest.mark.parametrize("with_errors", [True, False])
def test_failed_fits_of_any_size_do_little_harm(observe, with_errors):
    seen, rng = observe("membranes", (192, 192), 4, photons=200), np.random.default_rng(2)
    clean = upsample(seen.intensity, seen.lifetime, seen.std if with_errors else None, preset="live")
    failed = rng.random(seen.lifetime.shape) < 0.02
    seen.lifetime[failed] = 10 ** rng.uniform(1.2, 5, failed.sum())
    std = seen.lifetime / np.sqrt(seen.photons) if with_errors else None
    assert seen.rms(upsample(seen.intensity, seen.lifetime, std, preset="live").lifetime) < 1.2 * seen.rms(
        clean.lifetime
    )


@BOTH
def test_a_bright_bead_that_two_precise_samples_hit_is_believed(preset):
    rng, (y, x) = np.random.default_rng(0), np.indices((192, 192))
    radius = np.hypot(y - 100, x - 96)
    guide = np.where(radius <= 6, 2500, 500 + 200 * np.sin(y / 9) * np.sin(x / 7))
    truth, photons = np.where(radius <= 6, 0.8, 2.5)[::8, ::8], 2 * guide[::8, ::8]
    assert (truth == 0.8).sum() == 2
    values = truth * rng.gamma(photons) / photons
    out = upsample(rng.poisson(guide), values, truth / np.sqrt(photons), preset=preset)
    assert out.lifetime[radius <= 4].mean() == pytest.approx(0.8, abs=0.15)
    assert abs(out.lifetime[radius > 9] - 2.5).max() < 0.25


@BOTH
def test_the_cameras_hot_pixels_colour_nothing(observe, preset):
    seen = observe("membranes", (96, 96))
    clean = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset).lifetime
    seen.intensity[5::13, 6::17] = 30000
    moved = abs(upsample(seen.intensity, seen.lifetime, seen.std, preset=preset).lifetime - clean)
    assert moved.mean() < 0.01
    assert moved[5::13, 6::17].mean() < 0.05


def test_the_real_pairs_hot_pixels_leave_no_spots(data_file):
    counts = scipy.io.loadmat(data_file("spad_cmos_pair/spad.mat"))["Spad"]
    fit = flimfuse.fit_lifetime(counts, bin_width_ns=0.047, period_ns=12.5)
    guide = flimfuse.read_image(data_file("spad_cmos_pair/cmos.mat"))
    totals = counts.sum(axis=-1, dtype=float)
    hot = totals > 3 * median_filter(totals, 5) + 30
    assert hot.sum() > 100
    image = upsample(guide, fit.lifetime, fit.lifetime_std, preset="live").lifetime[::4, ::4]
    spots, others = abs(image - median_filter(image, 5)), np.isfinite(fit.lifetime) & ~hot
    assert np.quantile(spots[hot], 0.95) < 1.3 * np.quantile(spots[others], 0.95)
    assert spots[hot].max() < 1.3 * spots[others].max()


@BOTH
def test_the_error_is_wide_where_it_is_dark(observe, preset):
    seen = observe("uniform", (128, 128))
    seen.intensity[:, 64:], seen.lifetime[:, 16:] = 100, np.nan
    out = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset)
    assert np.isfinite(out.lifetime).all()
    assert out.lifetime_std[:, 100:].min() > 3 * np.median(out.lifetime_std[:, :48])


@BOTH
def test_the_held_out_error_is_what_fresh_samples_would_show(observe, preset):
    seen = observe("membranes", (192, 192), 1, photons=300)
    out = upsample(seen.intensity, seen.lifetime[::6, ::6], seen.std[::6, ::6], preset=preset)
    variance = seen.truth**2 / seen.photons
    fresh = np.average((out.lifetime - seen.lifetime) ** 2, weights=1 / (variance + np.median(variance)))
    assert out.held_out_error == pytest.approx(np.sqrt(fresh), rel=0.12)
