from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat

from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.calibration import calibrate_spad
from flimfuse.processing.lifetime import fit_lifetime
from flimfuse.simulators.faults import SpadFaults, spad_response
from flimfuse.simulators.scenes import Scene
from flimfuse.simulators.spad import SpadArray

SHAPE = (64, 48, 326)
TIMING = {"bin_width_ns": 0.0411, "period_ns": 12.5}


def expose(array, photons, lifetime, exposure_ms, seed=0):
    scene = Scene(*(np.full((1, *SHAPE[:2]), value, np.float32) for value in (photons, lifetime)))
    return array.expose(scene, exposure_ms, np.random.default_rng([seed, photons]))


def fit(cube, calibration, **options):
    known = {"exposure_ms": cube.exposure_ms, "readouts": cube.readouts}
    return fit_lifetime(cube.counts, **TIMING, calibration=calibration, **known | options)


@pytest.fixture(scope="module")
def array():
    return SpadArray(
        SpadFaults.draw(SHAPE, np.random.default_rng(0)), spad_response(), **TIMING, readout_hz=5e4
    )


@pytest.fixture(scope="module")
def dark(array):
    return expose(array, 0, 1, 2000)


@pytest.fixture(scope="module")
def dye(array):
    return expose(array, 20_000, 2.5, 1000)


@pytest.fixture(scope="module")
def calibration(dye, dark):
    return calibrate_spad(dye, dark, conditions={"delay": 1})


def test_each_fault_is_measured(array, calibration):
    faults, working = array.faults, ~calibration.dead
    assert np.array_equal(calibration.dead, faults.efficiency < 0.5)
    assert np.array_equal(calibration.hot, faults.dark_hz > 2000)
    rate = calibration.dark_counts / (calibration.dark_exposure_ms / 1000)
    np.testing.assert_allclose(rate[calibration.hot], faults.dark_hz[calibration.hot], rtol=0.08)
    assert np.corrcoef(*(hz[working & ~calibration.hot] for hz in (rate, faults.dark_hz)))[0, 1] > 0.95
    assert np.std((calibration.skew_ns - faults.skew_ns - 2.0 / faults.time_scale)[working]) < 0.012
    assert np.std((calibration.time_scale - faults.time_scale)[working]) < 0.01
    np.testing.assert_allclose(calibration.bin_widths, faults.bin_widths, atol=0.006)
    assert calibration.lifetime_ns == pytest.approx(2.5, rel=0.01)
    assert 11.8 < calibration.window_stop_ns - calibration.window_start_ns < 12.6
    assert calibration.conditions == {"delay": 1}


@pytest.mark.parametrize("lifetime", [0.4, 2.0, 5.0])
@pytest.mark.parametrize("reference", ["dye", "dye alone", "irf"])
def test_a_calibrated_array_fits_at_shot_noise(array, dye, dark, calibration, reference, lifetime):
    if reference == "dye alone":
        calibration = calibrate_spad(dye)
    elif reference == "irf":
        calibration = calibrate_spad(expose(array, 3000, 0.005, 100), dark, kind="irf")
    found = fit(expose(array, 600, lifetime, 33), calibration)
    working = array.faults.efficiency > 0.5
    assert np.isnan(found.lifetime[~working]).all()
    assert np.isnan(found.lifetime[working]).mean() < 0.003
    assert np.nanmean(found.lifetime) == pytest.approx(lifetime, rel=0.015)
    assert np.nanstd(found.lifetime) < 1.15 * np.sqrt(np.nanmean(found.lifetime_std**2))
    assert np.nanmedian(found.incident_photons) == pytest.approx(600, rel=0.02)
    assert np.nanmedian(found.photons) < 520


def test_dark_counts_scale_without_a_known_exposure(array, calibration):
    found = fit(expose(array, 400, 2.0, 500), calibration, exposure_ms=np.nan)
    ordinary = ~calibration.hot & ~calibration.dead
    assert np.mean(found.background[ordinary]) == pytest.approx(
        np.mean(array.faults.dark_hz[ordinary]) / 2, rel=0.1
    )
    assert np.mean(found.lifetime[ordinary]) == pytest.approx(2.0, rel=0.015)


def test_a_pulse_that_has_drifted_since_is_followed(array, calibration):
    drifted = SpadArray(array.faults, spad_response(peak_ns=2.3), **TIMING)
    assert np.nanmean(fit(expose(drifted, 600, 1.0, 33), calibration).lifetime) == pytest.approx(
        1.0, rel=0.015
    )


def test_a_dye_reveals_a_response_with_two_peaks():
    times = np.arange(150) * 0.015
    weights = np.exp(-(((times - 0.5) / 0.1) ** 2) / 2) + 0.15 * np.exp(-(((times - 1.1) / 0.12) ** 2) / 2)
    array = SpadArray(SpadFaults.none(SHAPE), Response(weights, 0.015, 1.0), **TIMING)
    calibration = calibrate_spad(expose(array, 3000, 3.0, 100))
    assert not calibration.skew_ns.any()
    assert np.all(calibration.bin_widths == 1)
    assert np.nanmean(fit(expose(array, 500, 0.6, 33), calibration).lifetime) == pytest.approx(0.6, rel=0.02)


def test_a_known_dye_sets_the_time_scale(array, dye, dark):
    calibration = calibrate_spad(dye, dark, lifetime_ns=2.6)
    assert np.nanmean(fit(expose(array, 600, 1.0, 33), calibration).lifetime) == pytest.approx(1.04, rel=0.01)
    with pytest.raises(FlimfuseError, match="far from the 4 ns"):
        calibrate_spad(dye, dark, lifetime_ns=4.0)


def test_bad_references_and_other_settings_are_refused(array, dye, dark, calibration):
    for arguments, options, message in (
        ((dark, dye), {}, "swapped"),
        ((dark,), {}, "photons of signal"),
        ((dark,), {"kind": "irf"}, "photons of signal"),
        ((expose(array, 20, 2.5, 10),), {}, "photons of signal"),
        ((dye, replace(dark, counts=dark.counts[1:])), {}, "63×48×326"),
        ((dye, replace(dark, period_ns=20)), {}, "laser period"),
        ((dye,), {"kind": "irf", "lifetime_ns": 2}, "lifetime_ns"),
        ((dye.counts,), {}, "Cube"),
    ):
        with pytest.raises(FlimfuseError, match=message):
            calibrate_spad(*arguments, **options)
    with pytest.raises(FlimfuseError, match="period_ns"):
        fit_lifetime(dye.counts, bin_width_ns=0.0411, period_ns=20, calibration=calibration)


def test_a_real_flimera_is_calibrated_from_half_its_photons(data_file):
    counts = np.ascontiguousarray(loadmat(data_file("flimera/coumarin.mat"))["data_cube"][..., 3500:])
    lags = loadmat(data_file("flimera/lag_maps.mat"))["lag_map4"].reshape(128, 192, order="F")
    half = np.random.default_rng(0).binomial(counts, 0.5).astype(np.uint8)
    calibration = calibrate_spad(Cube(half, 0.0411, 20.0))
    assert 0.10 < calibration.dead.mean() < 0.13
    assert np.corrcoef(calibration.skew_ns[~calibration.dead], lags[~calibration.dead])[0, 1] > 0.95
    for known, ramp in ((calibration, 0.025), (None, 0.08)):
        found = fit_lifetime(counts - half, bin_width_ns=0.0411, period_ns=20.0, calibration=known)
        lifetime = np.where(calibration.dead, np.nan, found.lifetime)
        assert 2.4 < np.nanmean(lifetime) < 2.7
        assert np.ptp([np.nanmean(band) for band in np.split(lifetime, 8)]) < ramp
        assert (
            np.nanstd(lifetime) < 1.3 * np.nanmean(lifetime) * np.mean(1 / found.photons[lifetime > 0]) ** 0.5
        )


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_faulty_array_in_the_dark_shows_next_to_nothing(array, calibration, calibrated):
    found = fit(expose(array, 0, 1, 1000, seed=1), calibration if calibrated else None)
    assert np.isfinite(found.lifetime).sum() <= 1
