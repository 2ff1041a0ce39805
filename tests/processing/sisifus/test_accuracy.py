"""Errors against a known truth, and against the paper's published images."""

import numpy as np
import pytest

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


@pytest.mark.parametrize("name", ["convallaria", "skov3_scanned", "skov3_widefield"])
def test_best_beats_the_published_image(data_file, name):
    data = np.load(data_file(f"sisifus/{name}.npz"))
    k, reference, limits = int(data["factor"]), data["reference"], data["limits"]
    out = upsample(data["intensity"], reference[::k, ::k].clip(*limits))
    assert (
        score(out.lifetime, reference, limits).psnr > score(data["published"], reference, limits).psnr + 0.7
    )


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
    spotted = upsample(seen.intensity, seen.lifetime, seen.std, preset=preset).lifetime
    assert abs(spotted - clean).max() < 0.3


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
