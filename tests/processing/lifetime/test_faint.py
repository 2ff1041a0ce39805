"""Means over faint pixels and over regions, on cubes drawn photon by photon."""

import numpy as np
import pytest


def means(fit, name="lifetime", where=True):
    """By inverse variance, and by photons."""
    value, error = fit.maps[name]
    known = np.isfinite(value) & where
    return [np.average(value[known], weights=weights[known]) for weights in (error**-2, fit.photons)]


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize(("photons", "side"), [(2, 400), (15, 160), (65, 100)])
@pytest.mark.parametrize("lifetime", [0.5, 2.5, 5.0])
def test_a_uniform_dye_has_its_lifetime_at_any_light_level(bench, lifetime, photons, side, measured):
    bench.bins, bench.bin_width_ns = 125, 0.1
    counts = bench.draw(np.full((side, side), lifetime), photons, 0.03 * photons)
    fit = bench.fit(counts, irf=bench.irf() if measured else None)
    assert means(fit) == pytest.approx([lifetime] * 2, rel=0.02)
    assert np.mean(np.isnan(fit.lifetime) != (counts.sum(axis=-1) == 0)) < 1e-3
    assert np.nanstd((fit.lifetime - lifetime) / fit.lifetime_std) == pytest.approx(1, abs=0.08)


def test_a_faint_pixels_weight_does_not_depend_on_when_its_photons_came(bench):
    counts = bench.draw(np.full((60, 60), 2.5), 8, 0.2)
    fits = []
    for arrival in (32, 150):
        counts[30, 30] = 6 * (np.arange(250) == arrival)
        fits.append(bench.fit(counts, irf=bench.irf()))
    assert fits[0].lifetime[30, 30] < 0.5 < 5 < fits[1].lifetime[30, 30]
    assert fits[0].lifetime_std[30, 30] == pytest.approx(fits[1].lifetime_std[30, 30], rel=0.01)


@pytest.mark.parametrize("photons", [10, 60, 300])
def test_small_fast_structures_keep_their_lifetime(bench, photons):
    truth = np.full((120, 120), 2.5)
    truth[::4, ::4] = 0.8
    fit = bench.fit(bench.draw(truth, photons, 0.03 * photons), irf=bench.irf())
    assert means(fit, where=truth < 1)[1] == pytest.approx(0.8, rel=0.06)
    if photons == 300:
        assert fit.lifetime[truth < 1].std() < 1.15 * bench.bound(0.8, photons, 0.03 * photons)


@pytest.mark.parametrize("method", ["com", "lsq", "phasor", "global", "biexp"])
def test_the_other_methods_are_photon_sums_too(bench, method):
    shape, options = (160, 160), {"lifetimes_ns": (0.8, 2.7)} if method == "global" else {}
    if method in ("global", "biexp"):
        counts = bench.draw(np.full(shape, 0.8), 2, 0.15) + bench.draw(np.full(shape, 2.7), 3)
        truths = {"lifetime": 1.94, "short_photon_fraction": 0.4, "fret_efficiency": 0.487}
        truths = truths if method == "global" else {"lifetime": 1.94}
    else:
        counts, truths = bench.draw(np.full(shape, 2.0), 5, 0.15), {"lifetime": 2.0}
    fit = bench.fit(counts, irf=bench.irf(), method=method, **options)
    for name, truth in truths.items():
        assert means(fit, name) == pytest.approx([truth] * 2, rel=0.03), name


@pytest.mark.parametrize("photons", [5, 40, 600])
def test_a_region_has_the_intensity_weighted_mean_of_its_mixture_and_an_honest_error(bench, photons):
    y, x = np.indices((64, 64))
    cell = np.where(np.hypot(y % 8 - 3.5, x % 8 - 3.5) < 3.7, y // 8 * 8 + x // 8 + 1, 0)
    shares, light = bench.rng.uniform(0, 0.6, 65), photons * ((cell > 0) + 0.02)
    errors, noises, shared = [], [], []
    for _ in range(3):
        counts = bench.draw(0.8, light * shares[cell], 0.03 * photons) + bench.draw(
            2.7, light * (1 - shares[cell])
        )
        fit = bench.fit(counts)
        value, error, common = np.nan_to_num([*fit.mean_lifetime, fit.shared_std])
        held, *sums = (
            np.bincount(cell.ravel(), (fit.photons * image).ravel())[1:]
            for image in (1, value, fit.photons * error**2, common)
        )
        errors.append(sums[0] / held - (2.7 - 1.9 * shares[1:]))
        noises.append(np.sqrt(sums[1]) / held)
        shared.append(sums[2] / held)
    errors = np.array(errors)
    assert abs(errors.mean()) < (0.07 if photons == 5 else 0.03)
    assert abs(np.polyfit(-1.9 * shares[1:], errors.mean(axis=0), 1)[0]) < 0.1, "no pull towards the field"
    assert 0.8 < np.std((errors - errors.mean(axis=1, keepdims=True)) / noises) < 1.25
    assert 0.9 <= np.mean(np.abs(errors) < 1.96 * np.hypot(noises, shared)) <= 0.99
