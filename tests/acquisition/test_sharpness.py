import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from flimfuse.acquisition.sharpness import sharpest, sharpness
from flimfuse.drivers.autofocus import FocusLost

DEPTHS_UM = list(np.arange(-5.0, 6.0))


def series(rng, photons, focus_um, contrast=1.0, bleaching=0.0):
    """Spots under a beam whose width grows as a hyperbola, on a camera's offset."""
    spots = 200.0 * (rng.random((128, 128)) < 0.005)
    for number, depth_um in enumerate(DEPTHS_UM):
        light = contrast * gaussian_filter(spots, np.hypot(1.5, 1.5 * (depth_um - focus_um))) + 1
        yield sharpness(100 + rng.poisson(photons * light * (1 - bleaching) ** number))


@pytest.mark.parametrize(("photons", "bleaching"), [(2, 0.0), (500, 0.0), (500, 0.05), (10, 0.05)])
def test_the_peak_is_found_between_the_steps_in_dim_and_in_bleaching_samples(photons, bleaching):
    rng = np.random.default_rng(0)
    for focus_um in rng.uniform(-3, 3, 5):
        found_um = sharpest(DEPTHS_UM, list(series(rng, photons, focus_um, bleaching=bleaching)))
        assert found_um == pytest.approx(focus_um, abs=0.25)


def test_an_empty_field_and_a_focus_out_of_reach_give_no_peak():
    rng = np.random.default_rng(1)
    for photons in (0, 1, 10, 1000) * 5:
        with pytest.raises(FocusLost, match="no sharper"):
            sharpest(DEPTHS_UM, list(series(rng, photons, 0.0, contrast=0.0)))
    with pytest.raises(FocusLost, match="end of the search"):
        sharpest(DEPTHS_UM, list(series(rng, 500, 6.5)))
