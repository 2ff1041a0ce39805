import numpy as np
import pytest


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize(
    ("photons", "lifetime", "tolerance"), [(600, 0.6, 0.02), (600, 2.5, 0.02), (60, 4.0, 0.07)]
)
def test_unknown_skew_leaves_no_ramp(bench, measured, photons, lifetime, tolerance):
    delays = np.linspace(0, 1, 96)[:, None] + bench.rng.normal(0.5, 0.3, (96, 48))
    fit = bench.fit(bench.draw(lifetime, photons, 1, delays), irf=bench.irf() if measured else None)
    for band in np.split(fit.lifetime, 3):
        assert np.nanmean(band) == pytest.approx(lifetime, rel=tolerance)
    assert np.nanstd(fit.skew_ns - delays) < (0.05 if photons > 100 else 0.2)


def test_mixed_lifetimes_do_not_pass_for_skew(bench):
    fit = bench.fit(bench.draw(bench.rng.uniform(0.3, 6, 2000), 2000))
    assert not fit.skew_ns.any()


def test_empty_and_dark_pixels_are_nan_and_leave_the_rest_alone(bench):
    photons, dark = np.full((40, 60), 300.0), np.full((40, 60), 8.0)
    photons[:, 20:], dark[:, 50:], dark[::7, 22::9] = 0, 0, 3000
    fit = bench.fit(bench.draw(2.0, photons, dark), irf=bench.irf())
    assert np.isfinite(fit.lifetime[:, 20:]).mean() < 0.003
    assert np.isnan(fit.lifetime[::7, 22::9]).all()
    assert np.array_equal(np.isnan(fit.lifetime), fit.photons == 0)
    assert np.array_equal(np.isnan(fit.lifetime), np.isnan(fit.lifetime_std))
    assert fit.lifetime[:, :20].mean() == pytest.approx(2.0, rel=0.01)


@pytest.mark.parametrize("level", [0, 0.5, 50, 5000])
@pytest.mark.parametrize("shape", [(), (20, 20)])
def test_a_dark_cube_is_all_nan(bench, level, shape):
    counts = bench.draw(np.ones(shape), 0, level)
    for irf in (None, bench.irf()):
        assert np.isnan(bench.fit(counts, irf=irf).lifetime).all()


@pytest.mark.parametrize("photons", [100, 1500])
def test_hot_pixels_give_no_spots(bench, photons):
    dark = np.full((60, 60), 2.0)
    hot = bench.rng.random(dark.shape) < 0.02
    dark[hot] = photons * 10 ** bench.rng.uniform(-0.3, 1.3, hot.sum())
    fit = bench.fit(bench.draw(2.0, photons, dark))
    assert not np.any(np.abs(fit.lifetime[hot] - 2) > 4 * fit.lifetime_std[hot])
    assert not np.any(fit.lifetime[hot] > 4)
    assert np.nanmean(fit.lifetime[~hot]) == pytest.approx(2.0, rel=0.015)


def test_lone_bright_pixels_of_long_lifetime_are_not_taken_for_hot(bench):
    truth, photons = np.full((40, 40), 1.5), np.full((40, 40), 400)
    truth[2::5, 2::5], photons[2::5, 2::5] = 3.5, 1200
    fit = bench.fit(bench.draw(truth, photons, 5), irf=bench.irf())
    assert fit.lifetime[2::5, 2::5].mean() == pytest.approx(3.5, rel=0.02)
    assert fit.lifetime_std[2::5, 2::5].max() < 0.2


def test_pile_up_within_a_pulse_is_undone(bench):
    """Each readout is one pulse here, and keeps its first photon."""
    pulses, rate = 4000, 0.5
    arrivals = bench.rng.poisson(rate, (300, pulses))
    times = bench.rng.normal(1.5, 0.1, (300, pulses, 6)) + bench.rng.exponential(1.5, (300, pulses, 6))
    first = np.where(np.arange(6) < arrivals[..., None], times, np.inf).min(axis=-1)
    counts = np.array([np.histogram(pixel, 250, (0, 12.5))[0] for pixel in first])
    fit = bench.fit(counts, irf=bench.irf(), readouts=pulses, exposure_ms=pulses * 12.5e-6)
    assert fit.lifetime.mean() == pytest.approx(1.5, rel=0.01)
    assert fit.incident_photons.mean() == pytest.approx(rate * pulses, rel=0.01)
    assert bench.fit(counts, irf=bench.irf()).lifetime.mean() < 1.4
