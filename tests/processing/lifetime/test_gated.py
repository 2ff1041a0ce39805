import numpy as np
import pytest
from gated_photons import gated_counts

from flimfuse import FlimfuseError, fit_lifetime


@pytest.mark.parametrize(("period_ns", "steps", "step_ns"), [(25.0, 30, 0.72), (12.5, 25, 0.486)])
def test_gated_lifetimes_and_their_errors_are_right(period_ns, steps, step_ns):
    rng, lifetimes = np.random.default_rng(0), [0.8, 2.0, 3.5]
    gates = {"steps": steps, "step_ns": step_ns, "width_ns": 6.3, "period_ns": period_ns, "pulse_ns": 7.0}
    counts = np.stack([gated_counts(rng, tau, 400, 250, **gates) for tau in lifetimes])
    counts[0, 0], counts[1, 0] = rng.poisson(200, steps), counts[1, 0] + rng.poisson(200, steps)
    fit = fit_lifetime(counts, bin_width_ns=step_ns, period_ns=period_ns, gate_ns=6)
    np.testing.assert_allclose(fit.lifetime[:, 1:].mean(axis=1), lifetimes, rtol=0.03)
    np.testing.assert_allclose(
        fit.lifetime[:, 1:].std(axis=1), fit.lifetime_std[:, 1:].mean(axis=1), rtol=0.2
    )
    assert np.isnan(fit.lifetime[0, 0]), "a hot pixel in the dark"
    assert abs(fit.lifetime[1, 0] - 2.0) < 3 * fit.lifetime_std[1, 0], "a hot pixel in the light"


def test_a_dark_gated_cube_is_blank_and_impossible_gates_are_refused():
    timing = {"bin_width_ns": 0.5, "period_ns": 12.5}
    assert np.isnan(fit_lifetime(np.zeros((4, 4, 20)), gate_ns=6, **timing).lifetime).all()
    for options in ({"gate_ns": 13}, {"gate_ns": 6, "method": "phasor"}, {"gate_ns": 6, "irf": [1, 2, 1]}):
        with pytest.raises(FlimfuseError, match=r"[Gg]ate"):
            fit_lifetime(np.ones((4, 4, 20)), **timing, **options)
