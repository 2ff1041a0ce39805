import doctest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flimfuse.core import images
from flimfuse.core.images import camera_view
from flimfuse.simulators import filaments
from flimfuse.simulators.filaments import draw_filaments


def spreads(image):
    """The variances along an image's two principal axes, and its centre."""
    places = np.indices(image.shape).reshape(2, -1)
    weights = image.ravel().astype(float)
    return np.linalg.eigvalsh(np.cov(places, aweights=weights, ddof=0)), np.average(places, 1, weights)


def single(seed=0, **style):
    """One filament, moved to the middle of a field that wraps around."""
    image = draw_filaments((200, 200), spacing_px=1e9, length_px=30, seed=seed, **style)
    return np.roll(image, 100 - np.array(np.unravel_index(image.argmax(), image.shape)), (0, 1))


def test_the_examples_run():
    assert [doctest.testmod(module) for module in (filaments, images)] == [(0, 2), (0, 1)]


@pytest.mark.parametrize("width", [2.0, 6.0])
def test_a_straight_filament_has_its_length_width_and_light(width):
    image = single(width_px=width)
    (across, along), _ = spreads(image)
    assert np.sqrt(8 * np.log(2) * across) == pytest.approx(width, rel=0.02)
    assert np.sqrt(12 * (along - across)) == pytest.approx(30, rel=0.01)
    assert image.sum() == pytest.approx(30, rel=1e-3)


def test_bending_and_labelling_keep_the_mean_light():
    style = {"bend_radius_px": 40, "brightness_spread": 0.4, "unevenness": 0.4}
    plain, varied = (draw_filaments((300, 200), spacing_px=4, length_px=40, **how) for how in ({}, style))
    assert varied.mean() == pytest.approx(0.25, rel=0.08)
    assert varied.std() > 1.1 * plain.std()


def test_a_filament_bends_as_its_radius_says():
    """An arc of length L and radius R strays from its chord's line with a variance of L⁴ / 720 R²."""
    straight = spreads(single())[0][0]
    strays = [spreads(single(seed, bend_radius_px=100))[0][0] - straight for seed in range(60)]
    assert np.mean(strays) == pytest.approx(30**4 / 720 / 100**2, rel=0.4)


@given(st.integers(2, 6), st.floats(2, 4), st.integers(0, 5))
def test_the_camera_sees_a_point_in_its_place_and_at_the_stated_width(factor, blur, offset):
    sharp = np.zeros((30 * factor,) * 2, np.float32)
    sharp[14 * factor + offset, 15 * factor] = factor**2
    seen = camera_view(sharp, factor=factor, blur_px=blur)
    variances, centre = spreads(seen)
    assert seen.sum() == pytest.approx(1, rel=1e-4)
    assert centre == pytest.approx([13.5 + (offset + 0.5) / factor, 14.5 + 0.5 / factor], abs=0.01)
    assert np.sqrt(8 * np.log(2) * variances) == pytest.approx([blur, blur], rel=0.01)
