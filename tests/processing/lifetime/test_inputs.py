import doctest

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flimfuse.core import parallel
from flimfuse.core.errors import FlimfuseError, UnfitData
from flimfuse.processing.lifetime import METHODS, fit, fit_lifetime

TIMING = {"bin_width_ns": 0.05, "period_ns": 12.5}


def test_the_docstring_example_runs():
    assert doctest.testmod(fit) == (0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period_ns": None}, "laser rate"),
        ({"bin_width_ns": None}, "bin width"),
        ({"method": "MLE2"}, "no fit method"),
        ({"irf": np.zeros(250)}, "empty"),
        ({"irf": np.ones(250)}, "flat"),
        ({"irf": np.random.default_rng(0).poisson(50, 250)}, "flat"),
        ({"irf": np.full(250, np.nan)}, "NaN"),
        ({"irf": np.ones((3, 250))}, "one histogram"),
        ({"irf": [0, 1, 0], "irf_bin_width_ns": 0}, "irf_bin_width_ns"),
        ({"irf_bin_width_ns": 0.01}, "no irf"),
        ({"exclude_bins": [(10, 250)]}, "bins 0 to 249"),
        ({"exclude_bins": [(9, 3)]}, "Cannot exclude"),
        ({"exclude_bins": (3, 9)}, "list of"),
        ({"exclude_bins": [(0, 247)]}, "at least 4"),
        ({"readouts": 10}, "cannot give"),
        ({"readouts": 0}, "positive whole"),
        ({"exposure_ms": -1}, "exposure_ms"),
        ({"calibration": "timing.npz"}, "SpadCalibration"),
        ({"lifetimes_ns": (1, 2)}, "Only the method"),
        ({"method": "global", "lifetimes_ns": (2, 1)}, "short and a long"),
        ({"donor_lifetime_ns": 2.0}, "Only the methods"),
    ],
)
def test_bad_options_are_refused(bench, options, message):
    with pytest.raises(FlimfuseError, match=message):
        fit_lifetime(bench.draw(2.0, 500), **TIMING | options)


@pytest.mark.parametrize(
    "counts", [[], [1, 2, -3, 4], [1, 2, np.nan, 4], [1.5, 2, 3, 4], [9, 3], 7, "counts"]
)
def test_bad_counts_are_refused(counts):
    with pytest.raises(FlimfuseError):
        fit_lifetime(counts, **TIMING)


def test_type_layout_and_history_change_nothing_and_inputs_are_untouched(bench):
    counts, irf = bench.draw(np.full((9, 7), 2.0), 300, 10)[..., :249], bench.irf(1000).astype(float)
    expected = bench.fit(counts, irf=irf).lifetime
    bench.fit(bench.draw(0.5, 999))
    for kind in ("u1", "u2", ">u2", "u4", "i2", "f4"):
        for copy in (counts.astype(kind), np.asfortranarray(counts.astype(kind))):
            given_irf = irf.copy()
            np.testing.assert_array_equal(bench.fit(copy, irf=given_irf).lifetime, expected)
            assert np.array_equal(copy, counts) and np.array_equal(given_irf, irf) and copy.flags.writeable


@pytest.mark.parametrize("skew", [0, 0.3])
def test_the_number_of_threads_changes_nothing(bench, monkeypatch, skew):
    counts = bench.draw(2.0, 60, 3, bench.rng.normal(0, skew, (128, 110)))
    fits = []
    for threads in (1, 2):
        monkeypatch.setattr(parallel, "THREADS", threads)
        fits.append(bench.fit(counts))
    np.testing.assert_array_equal(fits[0].maps["lifetime"], fits[1].maps["lifetime"])


def test_counts_near_the_limit_do_not_wrap():
    decay = np.rint(4e9 * np.exp(-((np.arange(250) - 30) % 250) * 0.05 / 2.0)).astype(np.uint32)
    found = fit_lifetime(np.tile(decay, (3, 1)), **TIMING)
    np.testing.assert_allclose(found.lifetime, 2.0, rtol=0.01)
    np.testing.assert_allclose(found.photons, decay.sum(dtype=float), rtol=0.01)


@pytest.mark.filterwarnings("error")
@settings(max_examples=120)
@example(1958107326, "biexp")  # whose optimiser tries a step that overflows
@given(st.integers(0, 2**32), st.sampled_from([method for method in METHODS if method != "tau-net"]))
def test_any_histogram_gives_sound_numbers_or_nan(seed, method):
    rng = np.random.default_rng(seed)
    bins, shape = rng.choice([4, 5, 9, 16, 33, 100, 300]), [(), (1,), (2, 2), (7, 9)][rng.integers(4)]
    ages = (np.arange(bins) - rng.integers(bins, size=(*shape, 1) if rng.random() < 0.3 else None)) % bins
    form = [
        np.exp(-ages / (bins * rng.uniform(0.01, 1))),
        ages == 0,
        ages / bins,
        ages < bins / 2,
        rng.random(bins),
    ]
    mean = form[rng.integers(5)] * 10 ** rng.uniform(-1, 5) + rng.choice([0, 0.1, 30])
    counts = rng.poisson(mean, (*shape, bins))
    irf = [None, [1.0], np.exp(-((np.arange(bins) - 2.0) ** 2))][rng.integers(3)]
    period = 0.1 * bins * rng.choice([1, 1.3, 20]) if bins < 9 or rng.random() < 0.8 else 0.05 * bins
    try:
        found = fit_lifetime(counts, bin_width_ns=0.1, period_ns=period, irf=irf, method=method)
    except UnfitData:  # such as the rising ramps, for which time runs backwards
        return
    known = ~np.isnan(found.lifetime)
    assert found.lifetime.shape == shape
    assert np.isfinite([image[known] for image in (found.lifetime, *found.mean_lifetime)]).all()
    for image in (found.lifetime_std, found.photons):
        assert np.all((image[known] > 0) & np.isfinite(image[known]))
