"""Movies drawn photon by photon, through the pipeline with default settings."""

import numpy as np
import phasor_peer
import pytest
from films import Film, changing_cell, drawn, shown_shares
from movies import Scorer
from rigs import recorded

import flimfuse

SIDE, SEED = 192, 21


def scores(film, frames, **settings):
    scorer, (images, errors) = Scorer(film.movie, frames), film.lifetimes(frames, **settings)
    return scorer.rms(images), scorer.coverage(images, errors)


def test_live_has_half_the_error_of_tuned_phasorpy_and_honest_intervals():
    ratios = []
    for kind, photons in (("membranes", 10), ("fret-cells", 30), ("unrelated", 150)):
        film = Film(drawn(kind, photons, SIDE, SEED), 32)
        scorer, (error, coverage) = Scorer(film.movie, [31]), scores(film, [31])
        ratios.append(error / scorer.rms(phasor_peer.tuned(film.movie, film.cubes, scorer)[1]))
        assert 0.9 < coverage < 0.99
    assert ratios[0] < 0.38, "as the README says"
    assert np.mean(ratios) < 0.5
    assert max(ratios) < 0.8


@pytest.mark.parametrize(
    "trouble",
    [
        {"glide": (3, -4)},
        {"writhe": 0.5, "wavelength": 120},
        {"slide": 0.4},
        {"defocus": 4},
        {"bleaching": 0.08},
        {"event": 19, "jump": (70, -90)},
        {"guide": 0},
    ],
    ids=lambda trouble: next(reversed(trouble)),
)
def test_pooling_is_never_worse_than_one_frame_alone(trouble):
    film = Film(drawn("membranes", 100, SIDE, SEED, **trouble), 23, dropped=[12, 13])
    error, coverage = scores(film, [19, 20, 22])
    assert error < scores(film, [19, 20, 22], pool_frames=False)[0]
    assert coverage > 0.88


def test_blurred_frames_do_not_spoil_one_that_has_come_into_focus():
    film = Film(drawn("membranes", 150, SIDE, SEED, defocus=4), 37, dropped=range(20))
    assert scores(film, [34, 36])[0] < scores(film, [34, 36], pool_frames=False)[0]


def test_a_step_in_one_cell_shows_within_two_frames_and_not_in_its_neighbour():
    movie, *masks = changing_cell(30, 24, SIDE, SEED)
    for cell, neighbour in shown_shares(Film(movie, 36), [25, 29, 35], [19, 23], masks):
        assert 0.75 < cell < 1.2
        assert abs(neighbour) < 0.1


def test_a_still_dim_specimen_does_not_flicker():
    film = Film(drawn("fret-cells", 10, SIDE, SEED, glide=(0, 0), writhe=0), 40)
    images = film.lifetimes(range(34, 40))[0][:, Scorer(film.movie, [34]).lit[0]]
    assert np.ptp(images.mean(axis=1)) < 0.015
    assert np.sqrt(np.mean(np.diff(images, axis=0) ** 2)) < 0.02


@pytest.mark.parametrize(("scene", "drift"), [("membranes", 0.0), ("uniform", None)])
def test_a_dim_run_is_pooled_and_its_drift_is_steady_or_unknown(tmp_path, scene, drift):
    run = recorded(tmp_path, {"frames": 10}, simulation__scene=scene, simulation__photons=5)
    frames = list(flimfuse.process_run(run.path, "live"))
    for frame in frames:
        assert [frame.quality.get(f"drift_{axis}_pitch") for axis in "yx"] == [drift, drift]
        assert frame.quality["drift_matched"] == (drift is not None)
    np.testing.assert_allclose([frame.quality["pooled_frames"] for frame in frames], range(1, 11), rtol=0.15)


def test_bright_short_lifetimes_do_not_outweigh_their_long_neighbours():
    film = Film(drawn("membranes", 300, SIDE, SEED), 32)
    pooled, alone = (film.lifetimes([31], pool_frames=pool)[0] for pool in (True, False))
    assert (pooled - alone)[Scorer(film.movie, [31]).lit].mean() == pytest.approx(0, abs=0.015)
