import numpy as np
import pytest
from rigs import rig_settings

from flimfuse import FlimfuseError
from flimfuse.registration.homography import from_points, transform
from flimfuse.registration.layout import pixel_places, to_pitches
from flimfuse.registration.picked import confirmed
from flimfuse.simulators.rig import CAMERA_PX_PER_PITCH, SimulatedRig

SHAPE = (48, 32)
CORNERS = np.array([[6, 4], [6, 27], [41, 27], [41, 4]])


@pytest.fixture(scope="module", params=["membranes", "fret-cells"])
def seen(request, tmp_path_factory):
    rig = SimulatedRig(rig_settings(tmp_path_factory.mktemp("rig"), simulation__scene=request.param))
    return rig.registration, rig.frame(0, 0.0, 50.0), rig.cube(0, 0.0, 50.0).counts.sum(axis=-1)


def picks(rng, true, error_pitch):
    spad = CORNERS + rng.uniform(-3, 3, (4, 2))
    camera = transform(true.matrix, to_pitches(spad, "flimera", SHAPE))
    return camera + CAMERA_PX_PER_PITCH * rng.normal(0, error_pitch, (4, 2)), spad


def miss_pitch(found, true):
    places = pixel_places("flimera", SHAPE)
    return np.linalg.norm(transform(np.linalg.inv(true.matrix) @ found.matrix, places) - places, axis=-1)


def test_no_set_over_a_pitch_off_is_accepted(seen):
    rng, (true, picture, photons), tried = np.random.default_rng(0), seen, 0
    while tried < 24:
        camera, spad = picks(rng, true, rng.choice([0.1, 0.8, 2, 5]))
        camera = [camera, np.roll(camera, 2, axis=0), camera[::-1], camera + rng.normal(0, 30, 2)][tried % 4]
        try:
            picked = from_points(camera, spad, "flimera", SHAPE)
        except FlimfuseError:
            continue
        if np.sqrt(np.mean(miss_pitch(picked, true) ** 2)) > 1:
            tried += 1
            with pytest.raises(FlimfuseError, match="not saved"):
                confirmed(picked, picture, photons)


def test_right_points_are_accepted_and_improved(seen):
    rng, (true, picture, photons) = np.random.default_rng(1), seen
    for _ in range(8):
        found = confirmed(from_points(*picks(rng, true, 0.2), "flimera", SHAPE), picture, photons)
        assert miss_pitch(found, true).max() < 0.5


def test_a_blank_picture_confirms_nothing(seen):
    rng, (true, picture, photons) = np.random.default_rng(2), seen
    with pytest.raises(FlimfuseError, match="not saved"):
        confirmed(true, rng.poisson(400, picture.shape), rng.poisson(150, photons.shape))
