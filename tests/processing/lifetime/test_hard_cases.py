"""Data that tempt a fit into a confident wrong lifetime: each is got right, or refused by name."""

from dataclasses import replace

import numpy as np
import pytest

from flimfuse.core.errors import UnfitData

DYE = np.full((40, 40), 2.5)


def mean(fit, where=True):
    return np.nansum(fit.lifetime * fit.photons * where) / np.sum(fit.photons * where)


@pytest.mark.parametrize("light", ["half", "ramp"])
def test_stray_light_that_varies_over_the_field(bench, light):
    x = np.indices((48, 64))[1]
    fit = bench.fit(bench.draw(2.5, 200, 2 + (100 * (x < 32) if light == "half" else 1.5 * x)))
    assert [np.median(fit.lifetime[side]) for side in (x < 32, x >= 32)] == pytest.approx([2.5] * 2, rel=0.04)


@pytest.mark.parametrize("place", [0, 120, -1])
def test_a_spike_in_one_bin(bench, place):
    counts = bench.draw(DYE, 300, 6)
    counts[..., place] += 40
    assert mean(bench.fit(counts)) == pytest.approx(2.5, rel=0.015)


@pytest.mark.parametrize(("bins", "touching"), [(6, False), (8, False), (8, True), (16, True)])
def test_a_few_wide_bins_or_touching_gates(bench, bins, touching):
    bench = replace(bench, bins=bins, bin_width_ns=12.5 / bins)
    fit = bench.fit(bench.draw(DYE, 100, 2), gate_ns=bench.bin_width_ns if touching else None)
    assert mean(fit) == pytest.approx(2.5, rel=0.03)


@pytest.mark.parametrize("stated", [0.049999, 0.05, 0.050001])
def test_a_flat_topped_response_and_a_rounded_bin_width(bench, stated):
    counts = sum(bench.draw(DYE, 10, delays=delay) for delay in np.linspace(1, 2.6, 33))
    assert mean(replace(bench, bin_width_ns=stated).fit(counts)) == pytest.approx(2.5, rel=0.015)


def test_very_fast_pixels_leave_a_known_irf_and_their_neighbours_alone(bench):
    counts = bench.draw(np.full((32, 32), 0.3), 973) + bench.draw(np.full((32, 32), 2.5), 2027)
    counts[:8] = bench.draw(np.full((8, 32), 0.02), 4360) + bench.draw(np.full((8, 32), 1.5), 1640)
    fit = bench.fit(counts, irf=bench.irf(), method="biexp")
    assert np.median(fit.maps["amplitude_lifetime"][0][8:]) == pytest.approx(0.74, rel=0.04)


@pytest.mark.parametrize("photons", [3, 300])
def test_what_cannot_be_fitted_is_refused_by_name(bench, photons):
    counts = bench.draw(DYE, photons, 0.02 * photons)
    with pytest.raises(UnfitData, match="backwards"):
        bench.fit(counts[..., ::-1])
    with pytest.raises(UnfitData, match="several pulses"):
        replace(bench, period_ns=25).fit(np.tile(counts, 2))
    with pytest.raises(UnfitData, match="dye's decay"):
        bench.fit(counts, irf=bench.draw(1.5, 3e5))
    with pytest.raises(UnfitData, match="clipped at 255"):
        bench.fit(bench.draw(np.full(20, 2.5), 20_000).clip(0, 255))


def test_reversed_time_is_undone_on_request(bench):
    counts, irf = bench.draw(DYE, 100, 2), bench.irf()
    back = bench.fit(counts[..., ::-1], irf=irf[::-1], reverse_time=True, exclude_bins=[(10, 19)])
    np.testing.assert_allclose(
        back.lifetime, bench.fit(counts, irf=irf, exclude_bins=[(230, 239)]).lifetime, 1e-3
    )


def test_no_refusal_meets_dim_frames_two_periods_or_a_saturated_hot_pixel(bench):
    for photons in np.geomspace(0.002, 2, 12):
        bench.fit(bench.draw(DYE, photons, 0.3), irf=bench.irf())
    counts = bench.draw(DYE, 100, 2)
    counts[3, 3] = 255
    assert mean(bench.fit(counts)) == pytest.approx(2.5, rel=0.015)
    assert mean(bench.fit(np.tile(bench.draw(DYE, 100, 2), 2))) == pytest.approx(2.5, rel=0.015)


def test_the_misfit_shows_a_reflection_and_does_not_grow_with_photons(bench):
    clean, misfits = bench.fit(bench.draw(DYE, 1000, 20)).quality, []
    for photons in (100, 1000):
        counts = bench.draw(DYE, photons, 0.02 * photons) + bench.draw(0 * DYE, 0.03 * photons, delays=5.0)
        misfits.append(bench.fit(counts).quality["fit_misfit"])
    assert clean["fit_chi_square"] < 2 and clean["fit_misfit"] < 0.005
    assert misfits[0] == pytest.approx(misfits[1], rel=0.2) and misfits[0] > 0.05
