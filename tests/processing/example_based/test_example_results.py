import cv2
import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

from flimfuse import FlimfuseError, sharpen_by_example
from flimfuse.core import parallel
from flimfuse.processing.example_based import assembly

NOISE = np.random.default_rng(0).normal(100, 3, (40, 40))


def quick(image, **options):
    return sharpen_by_example(
        image, **{"pixel_nm": 160, "blur_fwhm_nm": 341, "library_size": 25_000} | options
    )


def correlation(image, truth):
    fine = cv2.resize(np.float32(image), truth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.corrcoef(fine.ravel(), truth.ravel())[0, 1]


def test_raw_data_gives_the_truth_in_its_own_units_with_errors_to_match(arcs):
    image, truth = arcs(0)
    result = sharpen_by_example(image, pixel_nm=160, blur_fwhm_nm=341)
    assert (result.mean.shape, result.mean.dtype, result.std.dtype) == (truth.shape, np.float32, np.float32)
    assert correlation(result.mean, truth) > 0.88 > 0.6 > correlation(image, truth)
    assert result.mean.sum() == pytest.approx(truth.sum(), rel=0.1)
    error = result.mean - truth
    assert 0.6 < np.sqrt((error**2).mean() / (result.std**2).mean()) < 1.5
    assert correlation(result.std, abs(error)) > 0.6
    assert result.explained == pytest.approx(result.explainable, abs=0.02)
    assert (result.reblurred - image).std() < 1.3 * np.sqrt(image.mean() - 1000)


@pytest.mark.parametrize("stated", [None, 260, 480])
def test_a_wrong_or_missing_blur_is_put_right(arcs, stated):
    image, truth = arcs(1)
    result = quick(image, blur_fwhm_nm=stated)
    assert result.blur_fwhm_nm == pytest.approx(358, rel=0.04)  # 341 nm and the pixel
    assert correlation(result.mean, truth) > 0.88


@pytest.mark.parametrize(("pixel_nm", "factor", "shape"), [(65, 2, (75, 81)), (100, 8, (50, 41))])
def test_other_pixels_and_factors_keep_the_picture_in_place(arcs, pixel_nm, factor, shape):
    image, truth = arcs(2, shape, pixel_nm, count=2, factor=factor)
    mean = quick(image, pixel_nm=pixel_nm, factor=factor).mean
    shifts = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]
    scores = [correlation(np.roll(mean, shift, (0, 1)), truth) for shift in shifts]
    assert mean.shape == truth.shape and scores[0] == max(scores) > 0.88


def test_units_hot_pixels_threads_and_tiles_do_not_matter(arcs, monkeypatch):
    image = arcs(3)[0]
    plain = quick(image).mean
    assert abs(quick(image * 1e-9 - 5e-6).mean * 1e9 - plain).max() < 0.02 * plain.max()
    spoilt = image.copy()
    spoilt[5::12, 7::12] = 60_000
    assert correlation(quick(spoilt).mean, plain) > 0.98
    monkeypatch.setattr(assembly, "_TILE", 16)
    tiled = quick(image).mean
    assert abs(tiled - plain).max() < 0.02 * plain.max()
    monkeypatch.setattr(parallel, "THREADS", 1)
    np.testing.assert_array_equal(quick(image).mean, tiled)


def test_nothing_is_made_of_noise():
    assert not quick(NOISE).mean.any()
    small = np.random.default_rng(5).normal(100, 3, (24, 24))  # its noise happens to be measured low
    assert not quick(small, library_size=5000).mean.any()


def test_a_users_pairs_teach_it_another_structure():
    rng = np.random.default_rng(0)
    spots = gaussian_filter(1.0 * (rng.random((3, 192, 192)) < 0.001), (0, 1, 1))
    seen = rng.poisson(
        50 + 3e4 * gaussian_filter(spots, (0, 4, 4)).reshape(3, 48, 4, 48, 4).mean(axis=(2, 4))
    )
    own, drawn = (quick(seen[0], factor=4, library=pairs) for pairs in ((seen[1:], spots[1:]), None))
    assert correlation(own.mean, spots[0]) > 0.75 > correlation(drawn.mean, spots[0])
    assert own.mean.mean() == pytest.approx(3e4 * spots[0].mean(), rel=0.15)
    assert own.explained > drawn.explained
    with pytest.raises(FlimfuseError, match="pair 1 do not show the same field"):
        quick(seen[0], library=(seen[1], spots[2]))


def test_real_microtubules_come_closer_to_their_localisation_image(data_file):
    image = tifffile.imread(data_file("microtubules/widefield.tif"))
    truth = tifffile.imread(data_file("microtubules/superres_stack.tif"))[0]
    result = sharpen_by_example(image, pixel_nm=100, blur_fwhm_nm=340)
    assert correlation(result.mean, truth) > correlation(image, truth) + 0.13
    assert (result.reblurred - image).var() < (1 - result.explained) / 4 * image.var()


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (NOISE, {"pixel_nm": 0.16, "blur_fwhm_nm": 0.34}, "nanometres"),
        (NOISE, {"pixel_nm": float("nan")}, "pixel_nm"),
        (NOISE, {"pixel_nm": 6500}, "on the specimen"),
        (NOISE, {"filament_fwhm_nm": 400}, "less than blur"),
        (NOISE, {"factor": 2.5}, "factor"),
        (NOISE, {"seed": -1}, "seed"),
        (NOISE, {"blur_fwhm_nm": None}, "cannot be measured"),
        (NOISE, {"pixel_nm": 20}, "each side needs 96"),
        (NOISE, {"library": NOISE}, r"\(blurred, sharp\)"),
        (NOISE, {"library": (NOISE, NOISE)}, "whole times finer"),
        (NOISE[:5], {}, "each side needs 12"),
        (np.full((40, 40), 7), {}, "blank"),
        (np.where(NOISE > 108, np.nan, NOISE), {}, "NaN"),
        (np.stack([NOISE] * 3), {}, r"one \(y, x\) image"),
        (np.broadcast_to(np.uint8(0), (2048, 2048)), {}, "lower the factor"),
    ],
)
def test_bad_input_is_refused_with_its_cause(image, options, cause):
    with pytest.raises(FlimfuseError, match=cause):
        quick(image, **options)
