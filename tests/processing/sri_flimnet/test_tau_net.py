import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flimfuse.core.errors import UnfitData
from flimfuse.processing.lifetime import fit_lifetime
from flimfuse.processing.sri_flimnet import tau_cache, tau_training
from flimfuse.simulators import semi_synthetic as paper

TIMING = {"bin_width_ns": paper.BIN_WIDTH_NS, "period_ns": paper.PERIOD_NS, "method": "tau-net"}


def photon_by_photon(pixels, pulse_ns=0.5, sigma_ns=0.065, skew_ns=0.0, background=0.0, seed=0):
    """3,000 photons from equal amplitudes of 1 ns and 3 ns, so 2 ns by amplitude and 2.5 ns by intensity."""
    rng = np.random.default_rng(seed)
    times = rng.exponential(rng.choice([1.0, 3.0], (pixels, 3000), p=[0.25, 0.75]))
    times += rng.normal(pulse_ns, sigma_ns, times.shape) + rng.normal(0, skew_ns, (pixels, 1))
    counts = np.array([np.histogram(row % 12.5, 256, (0, 10))[0] for row in times])
    return counts + rng.poisson(background / 256, counts.shape)


def test_the_papers_test_with_honest_errors():
    counts, truth = paper.random_decays(6000, (100, 1000), seed=1)
    fit = fit_lifetime(counts, **TIMING, irf=paper.paper_irf())
    assert np.median(abs(fit.lifetime - truth)) < 0.169
    assert np.mean(abs(fit.lifetime - truth) < 1.96 * fit.lifetime_std) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("changes", "options"),
    [({}, {}), ({"background": 600}, {}), ({"pulse_ns": 3.0}, {}), ({}, {"exclude_bins": [(70, 80)]})],
)
def test_a_mixture_gives_its_amplitude_weighted_lifetime(changes, options):
    counts = photon_by_photon(200, **changes)
    counts[0] = 0
    fit = fit_lifetime(counts, **TIMING, **options)
    assert fit.lifetime.dtype == np.float32
    assert np.array_equal(np.isnan(fit.lifetime + fit.lifetime_std), np.arange(200) == 0)
    assert np.nanmean(fit.lifetime) == pytest.approx(2.0, abs=0.08)


def test_clocks_that_differ_between_pixels_are_allowed_for():
    fit = fit_lifetime(photon_by_photon(200, pulse_ns=1.0, skew_ns=0.1), **TIMING)
    assert fit.lifetime.mean() == pytest.approx(2.0, abs=0.1)
    assert fit.lifetime.std() < 1.2 * fit.lifetime_std.mean()


def test_a_response_that_wobbles_needs_no_new_training(monkeypatch):
    fit_lifetime(photon_by_photon(60), **TIMING)
    monkeypatch.setattr(tau_training, "train_tau_net", lambda *_: pytest.fail("it trained again"))
    for seed in range(1, 6):
        counts = photon_by_photon(60, 0.5 + 0.01 * seed, 0.06 + 0.001 * seed, seed=seed)
        assert fit_lifetime(counts, **TIMING).lifetime.mean() == pytest.approx(2.0, abs=0.1)


def test_a_cached_network_gives_the_same_without_torch(tmp_path):
    np.save(tmp_path / "counts.npy", counts := photon_by_photon(20))
    here = fit_lifetime(counts, **TIMING).lifetime
    script = (
        "import sys, numpy, flimfuse; from flimfuse.processing.sri_flimnet import tau_cache;"
        f"tau_cache.STEPS = {tau_cache.STEPS};"
        f"fit = flimfuse.fit_lifetime(numpy.load('counts.npy'), **{TIMING});"
        "print(fit.lifetime.sum(), 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.split() == [str(here.sum()), "False"], printed.stderr


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tau_cache, "STEPS", 3)
    monkeypatch.setenv("FLIMFUSE_CACHE", str(tmp_path))
    counts = photon_by_photon(5)
    first = fit_lifetime(counts, **TIMING).lifetime
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    monkeypatch.setattr(tau_cache, "_loaded", {})
    np.testing.assert_array_equal(fit_lifetime(counts, **TIMING).lifetime, first)
    assert file.read_bytes() == whole
    monkeypatch.setenv("FLIMFUSE_CACHE", str(file / "below"))
    np.testing.assert_array_equal(fit_lifetime(counts, **TIMING).lifetime, first)
    assert "FLIMFUSE_CACHE" in caplog.text


@pytest.mark.filterwarnings("error")
@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_any_instrument_gives_sound_numbers_or_nan(seed):
    rng = np.random.default_rng(seed)
    bins, step = rng.choice([4, 5, 9, 33, 300]), rng.choice([0.01, 0.1, 500])
    ages = (np.arange(bins) - rng.integers(bins)) % bins
    form = [np.exp(-ages / (bins * rng.uniform(0.01, 1))), ages == 0, ages / bins, rng.random(bins)]
    counts = rng.poisson(form[rng.integers(4)] * 10 ** rng.uniform(0, 5) + rng.choice([0, 30]), (9, bins))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tau_cache, "STEPS", 2)
        period = step * bins * rng.choice([1, 1.3, 20])
        try:
            fit = fit_lifetime(counts, bin_width_ns=step, period_ns=period, method="tau-net")
        except UnfitData:  # such as the rising ramps, for which time runs backwards
            return
    assert np.array_equal(np.isfinite(fit.lifetime), fit.photons > 0)
    assert np.array_equal((fit.lifetime_std > 0) & np.isfinite(fit.lifetime_std), fit.photons > 0)
