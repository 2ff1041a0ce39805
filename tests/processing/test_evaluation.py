import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.evaluation import evaluate, score
from flimfuse.processing.lifetime import fit_lifetime
from flimfuse.storage.readers import read_cube


@given(st.integers(7, 60), st.integers(25, 60), st.integers(0, 999))
def test_scores_agree_with_scikit_image(height, width, seed):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(0, 4, (height, width)).astype(np.float32).astype(float)
    image = truth + rng.normal(0, 0.5, truth.shape)
    a, b, window = image.clip(1, 3), truth.clip(1, 3), min(25, height - 1 + height % 2)
    found = score(image, truth, (1, 3))
    assert found.psnr == pytest.approx(peak_signal_noise_ratio(b, a, data_range=2))
    assert found.ssim == pytest.approx(structural_similarity(a, b, win_size=window, data_range=2))


def test_a_gap_in_the_reference_is_skipped_but_a_gap_in_the_image_fails():
    truth = np.random.default_rng(0).uniform(1, 2, (40, 40))
    gapped = np.where(np.arange(40) < 10, np.nan, truth)
    skipped, failed = score(truth + 0.1, gapped, (0, 4)), score(gapped, truth, (0, 4))
    assert skipped.rms == pytest.approx(0.1)
    assert skipped.ssim > 0.99
    assert np.isnan([failed.psnr, failed.ssim, failed.rms]).all()


def test_only_the_kept_pixels_reach_the_methods():
    rng = np.random.default_rng(0)
    light, tau = rng.random((2, 50, 67))
    other = rng.random(tau.shape)
    other[::4, ::4] = tau[::4, ::4]
    first, second = (evaluate(light, image, 4, presets=("live",), limits=(0, 1)) for image in (tau, other))
    assert first.reference.shape == (48, 64)
    for name in ("bilinear", "live"):
        np.testing.assert_array_equal(first.images[name], second.images[name])


def test_a_constant_image_needs_limits():
    with pytest.raises(FlimfuseError, match="give the limits"):
        evaluate(np.ones((16, 16)), np.ones((16, 16)), 2)


def test_best_beats_bilinear_on_a_real_cube(data_file):
    cube = read_cube(data_file("tcspc/hazelnut.ptu"))
    fit = fit_lifetime(cube.counts, bin_width_ns=cube.bin_width_ns, period_ns=cube.period_ns)
    scores = evaluate(cube.counts.sum(axis=-1), fit.lifetime, 8, fit.lifetime_std).scores
    assert scores["best"].psnr > scores["bilinear"].psnr + 0.7
