import numpy as np
import pytest
from scipy.stats import exponnorm

from flimfuse import FlimfuseError
from flimfuse.simulators import semi_synthetic as paper
from flimfuse.simulators.drawn_cells import draw_cells


@pytest.mark.parametrize("lifetime", [0.5, 5.5])
def test_decays_follow_the_closed_form(lifetime):
    sigma, edges = 0.1673 / 2.355, paper.EDGES_NS + 12.5 * np.arange(12)[:, None]
    expected = -np.diff(exponnorm.sf(edges, lifetime / sigma, 0.5, sigma)).sum(axis=0)
    np.testing.assert_allclose(paper.decay_shares([lifetime])[0], expected, atol=2e-4 * expected.max())


def test_channels_add_up_and_the_truth_is_weighted_by_amplitude():
    channels = np.zeros((2, 40, 30), np.uint8)
    channels[0, 1:], channels[1, 1:] = 85, 255  # equal amplitudes
    counts, truth = paper.cell_cube(channels, [1.0, 3.0])
    assert np.isnan(truth[0]).all()
    assert not counts[0].any()
    np.testing.assert_allclose(truth[1:], 2.0)
    expected = np.array([1700, 5100]) @ paper.decay_shares([1.0, 3.0])
    assert np.mean((counts[1:] - expected) ** 2 / expected) == pytest.approx(1, abs=0.02)


def test_binning_keeps_every_photon_or_those_of_one_dwell():
    counts = np.random.default_rng(0).integers(200, 256, (7, 10, 50), np.uint8)
    binned = paper.bin_cube(counts, 3)
    assert binned.shape == (2, 3, 50)
    np.testing.assert_array_equal(binned[1, 2], counts[3:6, 6:9].sum(axis=(0, 1)))
    assert paper.bin_cube(counts, 3, same_dwell=True).mean() == pytest.approx(counts.mean(), rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_drawn_cells_are_reproducible_and_lit(seed):
    stains = draw_cells((96, 64), seed)
    assert stains.shape == (4, 96, 64)
    assert 0 <= stains.min() < 0.9 < stains.max() <= 1
    np.testing.assert_array_equal(stains, draw_cells((96, 64), seed))


def test_bad_input_is_refused():
    for call, cause in [
        (lambda: paper.cell_cube(np.zeros((4, 4))), "blank"),
        (lambda: paper.cell_cube(np.eye(4), [1, 2]), "one positive lifetime"),
        (lambda: paper.cell_cube(np.eye(4), peak_photons=0), "peak_photons"),
        (lambda: paper.bin_cube(np.ones((4, 4, 8)), 5), "factor of 5"),
    ]:
        with pytest.raises(FlimfuseError, match=cause):
            call()
