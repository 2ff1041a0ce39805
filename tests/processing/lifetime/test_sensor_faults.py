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


def skewed_mixture(bench, photons, parts=((1.1, 0.45), (2.8, 0.55))):
    """Cubes of (lifetime, share of the photons) on an array with a ramp and a scatter of delays."""
    delays = np.linspace(0, 1, 128)[:, None] + bench.rng.normal(0.5, 0.3, (128, 96))
    while True:
        yield sum(bench.draw(lifetime, share * photons, 0.2, delays) for lifetime, share in parts)


def mean_and_error(fit):
    return [
        np.nansum(fit.photons * part) / fit.photons.sum() for part in (fit.mean_lifetime[0], fit.shared_std)
    ]


def test_skew_widens_a_measured_response_without_lengthening_its_tail(bench):
    bench.tail_ns = 0.15
    fit = bench.fit(next(skewed_mixture(bench, 25)), irf=bench.irf())
    assert mean_and_error(fit)[0] == pytest.approx(0.45 * 1.1 + 0.55 * 2.8, rel=0.04)


def test_early_photons_of_pixels_too_faint_to_line_up_are_not_stray_light(bench):
    photons = np.where(np.arange(96) % 32 < 8, 200.0, 20.0)
    fit = bench.fit(next(skewed_mixture(bench, photons, [(2.4, 1.0)])), irf=bench.irf())
    faint = np.s_[:, photons < 100]
    assert np.nanmean(fit.background[faint]) < 0.5
    assert np.nanmean(fit.mean_lifetime[0][faint]) == pytest.approx(2.4, rel=0.05)


@pytest.mark.parametrize("parts", [((0.4, 0.4), (2.5, 0.6)), ((1.1, 0.45), (2.8, 0.55))])
def test_the_shared_error_holds_what_unknown_skew_hides_of_a_mixture(bench, parts):
    mean, error = mean_and_error(bench.fit(next(skewed_mixture(bench, 200, parts))))
    assert abs(mean - np.prod(parts, axis=1).sum()) < 2.5 * error < 0.4


def test_a_bright_skewed_stream_keeps_its_instrument(bench):
    memory, cubes = {}, skewed_mixture(bench, 1500, [(np.where(np.arange(96) % 32 < 8, 4.0, 1.4), 1.0)])
    key = bench.fit(next(cubes), memory=memory)
    later = bench.fit(next(cubes), memory=memory, learn=False)
    np.testing.assert_allclose(later.response.weights, key.response.weights)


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
