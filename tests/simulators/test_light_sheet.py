import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from flimfuse import FlimfuseError
from flimfuse.simulators.light_sheet import LightSheet, dual_views

SCENE = np.random.default_rng(0).random((96, 80))
CLEAN = {"ghosts": 0, "haze": 0, "absorption": 0}


def test_a_view_is_sharp_before_the_onset_and_fully_blurred_after_the_rise():
    sheet = LightSheet(**CLEAN, blur_px=3, onset=0.5, rise=0.01, photons=1e8, offset=0, fills_field=True)
    views = dual_views(SCENE, sheet)
    ahead, blurred = np.arange(96)[:, None] - views.boundary, gaussian_filter(views.truth, 3, mode="mirror")
    for view, sign in ((views.top, 1), (views.bottom, -1)):
        np.testing.assert_allclose(view[sign * ahead < 0], views.truth[sign * ahead < 0], atol=1e5)
        np.testing.assert_allclose(view[sign * ahead > 2], blurred[sign * ahead > 2], rtol=2e-3)


def test_the_noise_is_shot_noise_and_read_noise():
    views = dual_views(np.ones((3, 96, 80)), LightSheet(**CLEAN, blur_px=0, photons=50, read_noise=3))
    noise = views.top - views.truth
    assert noise[views.specimen].var() == pytest.approx(50 + 9, rel=0.06)
    assert noise[~views.specimen].var() == pytest.approx(9, rel=0.06)
    assert views.boundary.shape == (3, 80)


def test_ghosts_lie_beyond_the_boundary():
    views = dual_views(np.ones((96, 80)), LightSheet(**CLEAN | {"ghosts": 2}, blur_px=0, photons=1e4))
    below = np.arange(96)[:, None] > views.boundary
    assert views.ghosts.any()
    np.testing.assert_array_equal(views.top - views.truth > 5e3, views.ghosts & below)
    np.testing.assert_array_equal(views.bottom - views.truth > 5e3, views.ghosts & ~below)


@pytest.mark.parametrize("scene", [SCENE[0], -SCENE, 0 * SCENE, np.nan * SCENE])
def test_a_bad_scene_is_refused(scene):
    with pytest.raises(FlimfuseError, match="image or a volume of light"):
        dual_views(scene)
