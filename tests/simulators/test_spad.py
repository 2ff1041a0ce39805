import numpy as np
import pytest
from scipy import stats

from flimfuse.core.decay import Response
from flimfuse.simulators.faults import SpadFaults, spad_response
from flimfuse.simulators.scenes import Scene
from flimfuse.simulators.spad import SpadArray

PERIOD, WIDTH, SHAPE = 12.5, 0.0411, (4, 3, 326)
LIGHT, LIFETIMES, STEADY = np.array([200_000.0, 300_000.0]), np.array([0.6, 5.0]), 4000.0


def scene(light=LIGHT, lifetimes=LIFETIMES, shape=SHAPE):
    return Scene(*(np.tile(part[:, None, None], shape[:2]) for part in (light, lifetimes)))


def photon_by_photon(rng, faults, y, x, readouts, lifetimes=LIFETIMES):
    """One pixel's histogram, from single photons in laboratory time.

    It shares nothing with the forward model.
    """
    pulses_each = 3000
    delays = [
        rng.exponential(tau, rng.poisson(n * faults.efficiency[y, x]))
        for n, tau in zip(LIGHT, lifetimes, strict=True)
    ]
    delays = np.concatenate(delays)
    jitter = rng.normal(2.0, 0.124, len(delays)) + rng.exponential(0.31, len(delays)) * (
        rng.random(len(delays)) < 0.15
    )
    signal = rng.integers(0, readouts * pulses_each, len(delays)) * PERIOD + delays + jitter
    steady = rng.poisson(STEADY * faults.efficiency[y, x] + faults.dark_hz[y, x])
    times = np.sort(np.append(signal, rng.uniform(0, readouts * pulses_each * PERIOD, steady)))
    first = np.unique(times // (pulses_each * PERIOD), return_index=True)[1]
    timed = faults.skew_ns[y, x] + times[first] % PERIOD / faults.time_scale[y, x]
    return np.histogram(timed, WIDTH * np.append(0, np.cumsum(faults.bin_widths)))[0]


def p_value(one, other):
    used = one + other >= 10
    return stats.chi2.sf(((one - other)[used] ** 2 / (one + other)[used]).sum(), used.sum())


@pytest.mark.parametrize(("faulty", "readouts"), [(False, 10**8), (True, 10**8), (True, 600_000)])
def test_histograms_agree_with_a_monte_carlo_of_single_photons(faulty, readouts):
    rng = np.random.default_rng(1)
    faults = SpadFaults.draw(SHAPE, rng) if faulty else SpadFaults.none(SHAPE)
    array = SpadArray(
        faults, spad_response(), bin_width_ns=WIDTH, period_ns=PERIOD, readout_hz=readouts if faulty else None
    )
    drawn = array.expose(scene(), 1000.0, rng, STEADY).counts.astype(float)
    bright = np.argwhere(faults.efficiency > 0.5)
    peer = np.array([photon_by_photon(rng, faults, y, x, readouts) for y, x in bright])
    assert p_value(drawn[*bright.T].ravel(), peer.ravel()) > 0.01
    np.testing.assert_allclose(drawn[*bright.T].sum(axis=1), peer.sum(axis=1), rtol=0.02)
    wrong = np.array([photon_by_photon(rng, faults, y, x, readouts, LIFETIMES * 1.05) for y, x in bright])
    assert p_value(drawn[*bright.T].sum(axis=0), wrong.sum(axis=0)) < 0.001, (
        "the test can tell 5% in lifetime"
    )


def test_counts_scatter_like_poisson():
    shape = (60, 50, 40)
    array = SpadArray(SpadFaults.none(shape), Response(np.ones(1), 0.1), bin_width_ns=0.3, period_ns=PERIOD)
    counts = array.expose(scene(LIGHT / 1200, shape=shape), 10.0, np.random.default_rng(0)).counts.reshape(
        -1, 40
    )
    assert (counts.var(axis=0) / counts.mean(axis=0)).mean() == pytest.approx(1, abs=0.02)


def test_the_faults_have_the_sizes_measured_on_a_flimera():
    faults, response = SpadFaults.draw((192, 128, 326), np.random.default_rng(0)), spad_response()
    assert 0.10 < (faults.efficiency < 0.1).mean() < 0.125
    assert faults.efficiency[:, [0, -1]].max() < 0.01
    assert (faults.dark_hz > 1000).mean() == pytest.approx(0.003, abs=0.001)
    assert faults.skew_ns.std() == pytest.approx(0.42, abs=0.02)
    assert faults.time_scale.std() == pytest.approx(0.02, abs=0.002)
    assert faults.bin_widths.std() > 0.01
    np.testing.assert_array_equal(faults.bin_widths[:-8], faults.bin_widths[8:])
    assert (response.weights > response.weights.max() / 2).sum() * response.step_ns == pytest.approx(
        0.31, abs=0.015
    )
