import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, exponnorm, norm

from flimfuse.core.decay import Response, arrival_cdf, bin_shares

PERIOD = 12.5
responses = st.builds(
    Response,
    st.lists(st.floats(0.01, 1), min_size=1, max_size=70).map(np.array),
    st.floats(0.005, 0.6),
    st.floats(-20, 20),
)


@pytest.mark.parametrize("lifetime", [0.1, 2.0, 15.0])
def test_a_gaussian_pulse_gives_the_closed_form(lifetime):
    fine, edges = np.linspace(0.5, 2.5, 2001), np.linspace(0, PERIOD, 101)
    response = Response(np.diff(norm.cdf(fine, 1.5, 0.12)), 0.001, 0.5)
    earlier = edges + PERIOD * np.arange(60)[:, None]
    expected = -np.diff(exponnorm.sf(earlier, lifetime / 0.12, 1.5, 0.12)).sum(axis=0)
    np.testing.assert_allclose(bin_shares(lifetime, edges, response, PERIOD)[0], expected, atol=5e-6)


def test_a_response_longer_than_the_period_agrees_with_drawn_photons():
    rng = np.random.default_rng(0)
    weights, edges = rng.random(20) ** 4, np.append(np.sort(rng.uniform(0, PERIOD, 30)), [0, PERIOD])
    edges.sort()
    pulses = 9.0 + 0.9 * (rng.choice(20, 400_000, p=weights / weights.sum()) + rng.random(400_000))
    drawn = np.histogram((pulses + rng.exponential(1.5, len(pulses))) % PERIOD, edges)[0]
    shares = bin_shares(1.5, edges, Response(weights, 0.9, 9.0), PERIOD)[0]
    assert chisquare(drawn, shares * len(pulses)).pvalue > 0.01


@given(responses, st.floats(0.005, 200), st.floats(-30, 30))
def test_every_period_holds_one_photon_and_no_time_a_negative_number(response, lifetime, start):
    total = arrival_cdf(lifetime, start + np.linspace(0, PERIOD, 50), response, PERIOD)[0]
    assert total[-1] - total[0] == pytest.approx(1, abs=1e-9)
    assert np.diff(total).min() > -1e-9


@given(responses, st.floats(0.05, 20))
def test_splitting_the_response_into_finer_bins_changes_nothing(response, lifetime):
    finer = Response(np.repeat(response.weights, 3), response.step_ns / 3, response.start_ns)
    edges = np.linspace(0, PERIOD, 40)
    np.testing.assert_allclose(
        *(bin_shares(lifetime, edges, r, PERIOD) for r in (response, finer)), atol=1e-9
    )
