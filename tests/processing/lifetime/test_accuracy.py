from dataclasses import replace

import numpy as np
import pytest

LIFETIMES = np.array([0.3, 0.8, 2.0, 4.0, 6.0])


def assert_right(fit, truth, tolerance=0.01):
    """Each lifetime's mean is right, within the tolerance and its noise, and so are the stated errors."""
    assert np.isnan(fit.lifetime).mean() < 0.002
    for value in np.unique(truth):
        found, stated = fit.lifetime[truth == value], fit.lifetime_std[truth == value]
        noise = np.nanstd(found) / np.sqrt(found.size)
        assert abs(np.nanmean(found) - value) < tolerance * value + 2.5 * noise, value
        assert np.sqrt(np.nanmean(stated**2)) == pytest.approx(np.nanstd(found), rel=0.15), value


@pytest.mark.parametrize("share", [0, 0.05])
@pytest.mark.parametrize(("photons", "tolerance"), [(100, 0.02), (400, 0.01)])
@pytest.mark.parametrize("lifetime", [0.3, 2.0, 6.0])
def test_the_fit_is_unbiased_and_at_the_photon_limit(bench, lifetime, photons, tolerance, share):
    pixels = 24_000 if lifetime == 6 else 3000  # a slow decay needs many pixels to tell it from background
    fit = bench.fit(bench.draw(np.full(pixels, lifetime), photons, share * photons), irf=bench.irf())
    assert np.isnan(fit.lifetime).mean() < 2e-4
    assert np.nanmean(fit.lifetime) == pytest.approx(lifetime, rel=tolerance)
    assert np.nanstd(fit.lifetime) < 1.05 * bench.bound(lifetime, photons, share * photons)
    assert np.nanmean(fit.lifetime_std) == pytest.approx(np.nanstd(fit.lifetime), rel=0.15)
    assert np.nanmean(fit.chi_square) == pytest.approx(1, abs=0.1)
    assert fit.photons.mean() == pytest.approx(photons, rel=0.02)


@pytest.mark.parametrize("background", ["steady", "afterpulsing"])
@pytest.mark.parametrize("measured", [True, False])
def test_an_image_of_many_lifetimes_and_brightnesses(bench, background, measured):
    truth, photons = bench.rng.choice(LIFETIMES, (60, 60)), 100 * 10 ** bench.rng.random((60, 60))
    counts = bench.draw(truth, photons, 20 if background == "steady" else 0.08 * photons)
    assert_right(bench.fit(counts, irf=bench.irf() if measured else None), truth)


@pytest.mark.parametrize(
    "setup",
    [
        {"bins": 160},
        {"bins": 326, "bin_width_ns": 0.0411},
        {"bins": 64, "bin_width_ns": 12.5 / 64, "sigma_ns": 0.2},
        {"bins": 2048, "bin_width_ns": 25 / 2048, "period_ns": 25},
        {"bins": 400, "bin_width_ns": 0.1, "period_ns": 1000},
        {"pulse_ns": 0.1},
        {"pulse_ns": 11.0},
        {"sigma_ns": 0.06, "tail_ns": 0.25},
    ],
    ids=str,
)
def test_other_windows_periods_and_responses(bench, setup):
    bench, truth = replace(bench, **setup), np.repeat(LIFETIMES, 400)
    assert_right(bench.fit(bench.draw(truth, 600, 20), irf=bench.irf()), truth)


@pytest.mark.parametrize("fault", ["floor", "late", "early", "short", "fine", "all"])
def test_a_real_irf_works_by_default(bench, fault):
    bench, truth = replace(bench, tail_ns=0.1), np.repeat(LIFETIMES, 400)
    finer = 4 if fault in ("fine", "all") else 1
    fine = replace(bench, bins=250 * finer, bin_width_ns=0.05 / finer)
    irf = fine.irf(
        6e5 * (fault in ("floor", "all")), {"late": 2.63, "early": -0.41, "all": 0.22}.get(fault, 0)
    )
    irf = irf[: len(irf) // 2] if fault in ("short", "all") else irf
    assert_right(bench.fit(bench.draw(truth, 600, 20), irf=irf, irf_bin_width_ns=fine.bin_width_ns), truth)


@pytest.mark.parametrize("floor", [0, 5e4])
def test_a_tail_that_ends_in_empty_bins_is_no_dark_floor(bench, floor):
    slow = replace(bench, tail_ns=0.4)
    irf = 2 * bench.irf(floor) + slow.irf()
    irf[:20] = irf[75:] = 0
    counts = bench.draw(np.full(400, 0.6), 2000) + slow.draw(np.full(400, 0.6), 1000)
    assert bench.fit(counts, irf=irf).lifetime.mean() == pytest.approx(0.6, rel=0.02)


def test_dead_and_fading_end_bins_are_found(bench):
    truth = np.repeat(LIFETIMES, 400)
    counts = bench.draw(truth, 600, 30)
    counts[:, :12] = counts[:, 232:] = 0
    counts[:, [12, 230, 231]] = bench.rng.binomial(counts[:, [12, 230, 231]], 0.3)
    assert_right(bench.fit(counts, irf=bench.irf()), truth)


@pytest.mark.parametrize("skew", [0, 0.3])
def test_excluded_bins_have_no_say(bench, skew):
    truth = np.repeat(LIFETIMES[1:4], 600)
    counts = bench.draw(truth, 800, 20, bench.rng.normal(0, skew, truth.shape))
    counts[:, 90:104] += 9
    counts[:, 170] += 40
    options = {"irf": bench.irf(), "exclude_bins": [(90, 103), (170, 170)]}
    assert_right(bench.fit(counts, **options), truth)
    assert bench.fit(counts, **options).quality["fit_misfit"] < 0.05
    assert bench.fit(counts, irf=options["irf"]).quality["fit_misfit"] > 0.2


def test_a_decay_whose_rise_is_outside_the_window(bench):
    truth = np.repeat(LIFETIMES[1:4], 500)
    assert_right(bench.fit(bench.draw(truth, 2000)[:, 45:]), truth)


def test_a_trusted_irf_is_not_moved(bench):
    counts, irf = bench.draw(np.full(500, 1.0), 1000), bench.irf(delay=-0.05)
    assert bench.fit(counts, irf=irf).lifetime.mean() == pytest.approx(1.0, rel=0.01)
    assert bench.fit(counts, irf=irf, align_irf=False).lifetime.mean() > 1.03


@pytest.mark.parametrize("measured", [True, False])
def test_single_decays_fall_within_their_errors(bench, measured):
    irf = bench.irf() if measured else None
    truth = np.repeat([0.4, 1.5, 4.0], 15)
    fits = [bench.fit(counts, irf=irf) for counts in bench.draw(truth, 3000, 100)]
    assert {fit.lifetime.shape for fit in fits} == {()}
    scores = (np.array([fit.lifetime for fit in fits]) - truth) / [fit.lifetime_std for fit in fits]
    assert np.mean(np.abs(scores) < 2) > 0.85
    assert 0.5 < np.std(scores) < 1.4


def test_a_very_faint_image_still_finds_its_background(bench):
    fit = bench.fit(bench.draw(np.full((80, 80), 1.5), 15, 3), irf=bench.irf())
    assert np.isfinite(fit.lifetime).mean() > 0.9
    assert np.nanmean(fit.background) == pytest.approx(3, rel=0.15)
    assert np.nanmean(fit.lifetime) == pytest.approx(1.5, rel=0.08)


@pytest.mark.parametrize("lifetime", [1.0, 3.0])
def test_a_wide_gate_serves_as_the_response(bench, lifetime):
    """Gates of 6 ns, opened every 0.25 ns, each count the photons of their own exposure."""
    bench = replace(bench, bins=500, period_ns=25.0, sigma_ns=0.2, pulse_ns=8.0)

    def gated(histogram):
        running = np.append(0, np.cumsum(np.tile(histogram, 2)))
        return (running[120:620:5] - running[:500:5]) / histogram.sum()

    counts = bench.rng.poisson(150 * gated(bench.draw(lifetime, 4e6)) + 0.5, (1000, 100))
    fit = replace(bench, bin_width_ns=0.25).fit(counts, irf=bench.rng.poisson(1e4 * gated(bench.irf()) + 20))
    assert_right(fit, np.full(1000, lifetime), tolerance=0.02)
