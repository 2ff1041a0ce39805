import flimlib
import numpy as np
import pytest

from flimfuse.processing.lifetime import METHODS, method_maps

OMEGA = 2 * np.pi / 12.5


def mixture(bench, short_share, photons):
    """0.6 ns and 3 ns, with 2% background."""
    return bench.draw(0.6, short_share * photons, 0.02 * photons) + bench.draw(
        3.0, (1 - short_share) * photons
    )


@pytest.mark.parametrize("method", [method for method in METHODS if method != "tau-net"])
def test_every_method_gives_its_maps(bench, method):
    photons = np.full((2, 3, 4), 3000)
    photons[0, 0, 0] = 0
    fit = bench.fit(bench.draw(2.0, photons), irf=bench.irf(), method=method)
    assert tuple(fit.maps) == method_maps(method)
    for image in (half for pair in fit.maps.values() for half in pair):
        assert image.dtype == np.float32
        assert np.array_equal(np.isnan(image), photons == 0)
    assert np.nanmean(fit.lifetime) == pytest.approx(2.0, rel=0.03)


@pytest.mark.parametrize("bins", [250, 150])
@pytest.mark.parametrize("lifetime", [0.6, 3.0])
@pytest.mark.parametrize("method", ["lsq", "com", "phasor"])
def test_linear_methods_are_right_and_state_their_errors(bench, method, lifetime, bins):
    fit = bench.fit(bench.draw(np.full(1500, lifetime), 1500, 60)[:, :bins], irf=bench.irf(), method=method)
    semicircle = 1 / (1 + (OMEGA * lifetime) ** 2)
    truths = {"phasor_g": semicircle, "phasor_s": OMEGA * lifetime * semicircle}
    for name, (value, error) in fit.maps.items():
        assert value.mean() == pytest.approx(truths.get(name, lifetime), rel=0.015), name
        assert error.mean() == pytest.approx(value.std(), rel=0.15), name


def test_a_mixture_has_the_phasor_that_phasorpy_finds(bench):
    peer = pytest.importorskip("phasorpy.phasor")
    counts, irf = bench.draw(np.full(200, 0.6), 2000) + bench.draw(np.full(200, 3.0), 3000), bench.irf()
    theirs = peer.phasor_divide(
        *peer.phasor_from_signal(counts, axis=-1)[1:], *peer.phasor_from_signal(irf)[1:]
    )
    maps = bench.fit(counts, irf=irf, method="phasor").maps
    np.testing.assert_allclose([maps["phasor_g"][0], maps["phasor_s"][0]], theirs, atol=0.008)


def test_bright_decays_agree_with_flimlib(bench):
    truth = np.linspace(0.8, 2.5, 30)
    counts = bench.draw(truth, 1e5, 1000)
    guess = np.float32([np.full(30, 4), counts[:, 40], 0.9 * truth]).T.copy()
    theirs = flimlib.GCI_marquardt_fitting_engine(
        0.05, counts.astype(np.float32), guess, fit_start=40, fit_end=250
    )
    np.testing.assert_allclose(bench.fit(counts, irf=bench.irf()).lifetime, theirs.param[:, 2], rtol=0.02)


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("method", ["global", "biexp"])
def test_two_exponentials_give_means_fractions_and_fret(bench, method, measured):
    share = np.repeat([0.2, 0.5], 300)
    irf = bench.irf(delay=0.13) if measured else None
    maps = bench.fit(mixture(bench, share, 8000), irf=irf, method=method, donor_lifetime_ns=3.0).maps
    for half in np.split(np.arange(600), 2):
        f = share[half[0]]
        short, long = f / 0.6, (1 - f) / 3.0
        by_amplitude = (0.6 * short + 3.0 * long) / (short + long)
        truths = (
            0.6 * f + 3 * (1 - f),
            by_amplitude,
            0.6,
            3.0,
            short / (short + long),
            f,
            1 - by_amplitude / 3,
        )
        for (name, (value, error)), truth in zip(maps.items(), truths, strict=True):
            assert value[half].mean() == pytest.approx(truth, rel=0.04), name
            if method == "biexp" or name not in ("short_lifetime", "long_lifetime"):
                assert error[half].mean() == pytest.approx(value[half].std(), rel=0.3), name


def test_each_pixel_can_have_its_own_two_lifetimes(bench):
    short, long = np.repeat([0.4, 0.8], 40), np.repeat([3.2, 2.4], 40)
    maps = bench.fit(bench.draw(short, 2e4) + bench.draw(long, 3e4), irf=bench.irf(), method="biexp").maps
    for name, truth in (("short_lifetime", short), ("long_lifetime", long)):
        np.testing.assert_allclose(maps[name][0].reshape(2, -1).mean(axis=1), truth[::40], rtol=0.05)


def test_known_lifetimes_stay_fixed_and_serve_faint_pixels(bench):
    counts = mixture(bench, np.full(2000, 0.4), 200)
    maps = bench.fit(counts, irf=bench.irf(), method="global", lifetimes_ns=(0.6, 3.0)).maps
    np.testing.assert_allclose(maps["short_lifetime"][0], 0.6, rtol=1e-6)
    assert maps["short_photon_fraction"][0].mean() == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize("photons", [10, 40, 400])
def test_an_image_of_mixtures_has_their_mean_lifetime_at_any_light_level(bench, photons):
    field = np.ones((96, 96))
    counts = bench.draw(1.1 * field, 0.4 * photons, 0.03 * photons) + bench.draw(2.8 * field, 0.6 * photons)
    fit = bench.fit(counts, irf=bench.irf())
    assert np.nansum(fit.lifetime * fit.photons) / fit.photons.sum() == pytest.approx(2.12, rel=0.015)


def test_one_exponential_reports_a_poor_fit_of_two(bench):
    counts = mixture(bench, np.full(100, 0.5), 10_000)
    assert bench.fit(counts, irf=bench.irf()).chi_square.min() > 5
    assert bench.fit(counts, irf=bench.irf(), method="global").chi_square.mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("photons", [30, 300])
def test_a_pure_donor_shows_no_fret(bench, photons):
    cubes = (bench.draw(np.full((48, 48), 2.9), photons, 0.03 * photons) for _ in range(6))
    found = [np.nanmean(bench.fit(cube, method="global").maps["fret_efficiency"][0]) for cube in cubes]
    assert np.mean(found) == pytest.approx(0, abs=0.05)
    assert max(found) < 0.15
