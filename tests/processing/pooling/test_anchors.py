"""Images that are carried from an anchor, against the truth and against fitting every frame."""

import numpy as np
import pytest
from films import Film, changing_cell, drawn, shown_shares
from movies import Scorer

from flimfuse.registration.displacement import at_rest, moved_along
from flimfuse.registration.tracking import match, softened, steadied

FOLLOWERS = [34, 35, 36]  # of frame 33


def carried(film, frames, **settings):
    return [film.result(n, **settings).quality.get("carried_frames", 0) for n in frames]


@pytest.mark.parametrize(("scene", "photons"), [("membranes", 30), ("fret-cells", 10)])
def test_carried_images_of_a_moving_specimen_are_nearly_as_true_as_fitted_ones(scene, photons):
    film = Film(drawn(scene, photons, side=192, seed=3), 37)
    scorer = Scorer(film.movie, FOLLOWERS)
    found, fitted = film.lifetimes(FOLLOWERS), film.lifetimes(FOLLOWERS, fit_every_frame=True)
    assert carried(film, FOLLOWERS) == [1, 2, 3]
    assert carried(film, FOLLOWERS, fit_every_frame=True) == [0, 0, 0]
    assert scorer.rms(found[0]) < 1.08 * scorer.rms(fitted[0])
    assert scorer.coverage(*found) > scorer.coverage(*fitted) - 0.02


@pytest.mark.parametrize("event", FOLLOWERS)
def test_a_step_shows_in_its_own_frame_whichever_follower_that_is(event):
    movie, *masks = changing_cell(30, event)
    ((cell, neighbour),) = shown_shares(Film(movie, event + 1), [event], [25, 29], masks)
    assert cell > 0.85
    assert abs(neighbour) < 0.1


@pytest.mark.parametrize("motion", [{"event": 35, "jump": (70, -90)}, {"glide": (3, -4)}])
def test_a_frame_that_looks_different_is_fitted(motion):
    assert carried(Film(drawn("membranes", 10, side=128, **motion), 37), [35, 36]) == [0, 0]


def test_the_first_frames_of_a_stream_are_all_fitted():
    assert not any(carried(Film(drawn("membranes", 10, side=128), 17), range(17)))


def test_an_image_moves_by_its_flow_and_its_unknown_pixels_stay():
    y, x = np.indices((30, 63), np.float32)
    image, flow = y + 100 * x, at_rest((15, 21)) + np.float32([0.5, -1])
    image[:, :3] = np.nan
    (moved,) = moved_along([image], flow, (2, 3))
    np.testing.assert_allclose(moved[:-1, 6:], (y + 1 + 100 * (x - 3))[:-1, 6:], atol=0.01)
    np.testing.assert_array_equal(np.isnan(moved), np.isnan(image))


def test_a_glance_keeps_the_drift_before_it_but_follows_a_knock():
    picture = drawn("membranes", 10).shot(0)[0].astype(np.float32)
    points, soft = 4.0 * np.moveaxis(np.indices((56, 56)), 0, -1), softened(picture, np.array([4.0, 4.0]))
    calm, knocked = (picture[start::4, ::4][:56, :56] for start in (0, 8))
    glances = [match(values, points, soft, (0, 0), glance=True) for values in (calm, knocked)]
    drifts = steadied(np.array([[0.3, 0, 0.01], *glances]))
    np.testing.assert_allclose(drifts, [[0.3, 0], [0.3, 0], [2, 0]], atol=0.1)
