import numpy as np
import pytest
from movies import FACTOR, MARGIN, Movie
from scipy.ndimage import map_coordinates

from flimfuse.registration.displacement import at_rest, carry, composed, inverted
from flimfuse.registration.flow import optical_flow, thumbnail
from flimfuse.simulators.scenes import make_scene

SIDE = 192
INSIDE = np.arange(10, 38, dtype=np.float32)


def filmed(frames, kind="membranes", **motion):
    scene = make_scene(kind, (SIDE + 2 * MARGIN,) * 2, seed=3)
    movie = Movie(scene.light, scene.lifetimes, photons=0.1, **motion)
    return movie, [thumbnail(movie.shot(n)[0], (FACTOR, FACTOR)) for n in range(frames)]


def miss_px(movie, flow, source, target):
    """How far the flow leaves points from their own tissue, by the scene coordinates that they show."""
    starts, ends = (FACTOR * carry(INSIDE, INSIDE, way) for way in (0 * flow, flow))
    misses = [
        map_coordinates(movie.carried(axis, target), ends, order=1)
        - map_coordinates(movie.carried(axis, source), starts, order=1)
        for axis in np.indices(movie.light.shape[1:])
    ]
    return np.median(np.hypot(*misses))


@pytest.mark.parametrize("changes", [{}, {"bleaching": 0.05}, {"camera_photons": 20.0}])
def test_twenty_flows_in_a_chain_keep_within_half_a_pixel_both_ways(changes):
    movie, small = filmed(21, **changes)
    forth = back = at_rest(small[0].shape)
    for n in range(20):
        step = optical_flow(small[n], small[n + 1])
        forth, back = composed(forth, step), composed(inverted(step), back)
    assert miss_px(movie, 0 * forth, 0, 20) > 3
    assert miss_px(movie, forth, 0, 20) < 0.5
    assert miss_px(movie, back, 20, 0) < 0.5


@pytest.mark.parametrize(("jump", "expected"), [((9.0, -13.0), (0, 0)), ((2.0, 37.0), (0, -8))])
def test_a_long_move_is_found_and_unknown_pixels_do_not_hold_it_back(jump, expected):
    movie, small = filmed(2, "fret-cells", event=1, jump=jump)
    for picture in small:
        picture[:, :5] = picture[20, 20] = np.nan
    assert miss_px(movie, optical_flow(*small, expected), 0, 1) < 0.3


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (48, 64)])
@pytest.mark.parametrize("level", [np.nan, 0.0, 100.0])
def test_with_nothing_to_follow_the_flow_is_what_was_expected(shape, level):
    blank = np.full(shape, level, np.float32)
    np.testing.assert_allclose(optical_flow(blank, blank, (0, 2)) - (0, 2), 0, atol=1e-3)


def test_noise_alone_moves_next_to_nothing():
    _, small = filmed(2, guide=0.0)
    assert np.abs(optical_flow(*small)).max() < 0.05


def test_a_flow_of_nan_is_read_within_its_bounds():
    flow = at_rest((9, 5)) + 1
    assert np.isnan(composed(flow * np.nan, flow)).all()
