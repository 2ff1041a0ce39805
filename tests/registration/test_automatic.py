import numpy as np
import pytest
from rigs import rig_settings

import flimfuse
from flimfuse.registration.homography import shifted, transform, warp
from flimfuse.registration.layout import pixel_places
from flimfuse.simulators.rig import SimulatedRig


def error_pitch(found, truth):
    places = pixel_places(found.layout, found.sensor_shape)
    return np.sqrt(
        ((transform(np.linalg.inv(truth) @ found.matrix, places) - places) ** 2).sum(axis=-1).mean()
    )


def pictures(rig):
    return rig.frame(0, 0.0, 50), rig.cube(0, 0.0, 50).counts.sum(axis=-1)


@pytest.mark.parametrize(
    ("scene", "angle", "mirrored"),
    [("membranes", 203, True), ("fret-cells", 88, False), ("beads", -31, True)],
)
def test_any_rotation_and_mirroring_is_found(tmp_path, scene, angle, mirrored):
    changes = {
        "simulation__scene": scene,
        "simulation__rotation_deg": angle,
        "simulation__mirrored": mirrored,
    }
    rig = SimulatedRig(rig_settings(tmp_path, **changes))
    found = flimfuse.find_registration(*pictures(rig), "flimera")
    assert error_pitch(found, rig.registration.matrix) < 0.1
    assert 0 < found.residual_pitch < 0.1


def test_a_featureless_or_different_sample_is_refused(tmp_path):
    one, other, dye = (
        pictures(SimulatedRig(rig_settings(tmp_path, **changes)))
        for changes in ({}, {"simulation__seed": 1}, {"simulation__scene": "uniform"})
    )
    for camera, photons in (dye, (one[0], other[1]), (one[0], 0 * one[1]), (0 * one[0], one[1])):
        with pytest.raises(flimfuse.FlimfuseError, match="irregular detail"):
            flimfuse.find_registration(camera, photons, "flimera")


def test_a_regular_grid_is_refused():
    rng, (y, x) = np.random.default_rng(0), np.indices((400, 400))
    grid = 300 + 250 * np.sin(y / 7) * np.sin(x / 7)
    with pytest.raises(flimfuse.FlimfuseError, match="more than one way"):
        flimfuse.find_registration(rng.poisson(grid), rng.poisson(grid[100:292:4, 60:316:4]), "square")


def test_a_known_warp_of_the_real_pair_is_recovered(data_file):
    image = flimfuse.read_image(data_file("spad_cmos_pair/cmos.mat")).astype(np.float32)
    photons = flimfuse.read_cube(data_file("spad_cmos_pair/spad.mat"), 12.5, 0.047).counts.sum(axis=-1)
    moved = (
        shifted([450, 430])
        @ np.array([[0.7, 0.9, 0], [0.9, -0.7, 0], [2e-5, -1e-5, 1]])
        @ shifted([-304, -152])
    )
    camera = np.nan_to_num(warp(image, np.linalg.inv(moved), (900, 900)), nan=np.median(image))
    unwarped = flimfuse.find_registration(image, photons, "square")
    assert error_pitch(flimfuse.find_registration(camera, photons, "square"), moved @ unwarped.matrix) < 0.3
    # The pair's own alignment is good to about a pitch, and better where the cells are.
    np.testing.assert_allclose(transform(unwarped.matrix, np.array([60.0, 36.0])), [241.5, 145.5], atol=2)
