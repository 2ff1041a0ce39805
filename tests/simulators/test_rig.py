import numpy as np
import pytest
from rigs import rig_settings

from flimfuse import FlimfuseError
from flimfuse.registration.homography import register
from flimfuse.simulators.camera import CameraSensor
from flimfuse.simulators.rig import UM_PER_PITCH, SimulatedRig
from flimfuse.simulators.scenes import KINDS, make_scene


@pytest.mark.parametrize("kind", KINDS)
def test_scenes_are_seeded_and_have_a_lifetime_everywhere(kind):
    scene = make_scene(kind, (90, 131), seed=3)
    assert scene.brightness.mean() == pytest.approx(1, abs=1e-4)
    assert scene.lifetime.shape == (90, 131)
    assert 0.5 < scene.lifetime.min() <= scene.lifetime.max() < 7
    np.testing.assert_array_equal(scene.light, make_scene(kind, (90, 131), seed=3).light)


def test_the_camera_obeys_the_photon_transfer_law_and_saturates():
    rng = np.random.default_rng(0)
    sensor = CameraSensor.draw((40, 40), rng)
    frames = np.array([sensor.expose(np.full((40, 40), 50.0), rng) for _ in range(300)], float)
    np.testing.assert_allclose(frames.mean(axis=0), sensor.offset + 50 * sensor.gain, atol=4)
    assert np.mean(frames.var(axis=0) / (50 * sensor.gain**2 + sensor.read_noise**2)) == pytest.approx(
        1, abs=0.02
    )
    assert (sensor.expose(np.full((40, 40), 1e5), rng) == 65535).all()


@pytest.mark.parametrize("mirrored", [False, True])
def test_both_detectors_see_the_truth(tmp_path, mirrored):
    changes = {"simulation__mirrored": mirrored, "simulation__rotation_deg": 130, "simulation__faults": False}
    rig = SimulatedRig(rig_settings(tmp_path, **changes))
    truth = rig.truth(rig.registration, 2.0).brightness
    picture, photons = (
        register(rig.frame(0, 2.0, 50), rig.registration),
        rig.cube(0, 2.0, 50).counts.sum(axis=-1),
    )
    assert np.corrcoef(picture.ravel(), truth.ravel())[0, 1] > 0.99
    columns = 4 * (np.arange(32) // 2 * 4 + np.arange(32) % 2)
    assert np.corrcoef(photons.ravel(), truth[::4, columns].ravel())[0, 1] > 0.99
    np.testing.assert_array_equal(rig.cube(0, 2.0, 50).counts.sum(axis=-1), photons)


def test_the_scene_follows_the_stage_moves_and_bleaches(tmp_path):
    rig = SimulatedRig(rig_settings(tmp_path, simulation__bleaching_per_s=0.1))
    start, later = (rig.truth(rig.registration, time_s).brightness for time_s in (0.0, 3.0))
    assert later.mean() / start.mean() == pytest.approx(np.exp(-0.3), rel=0.1)
    assert np.corrcoef(start.ravel(), later.ravel())[0, 1] < 0.8
    rig.stage_um[:] = 2 * UM_PER_PITCH, 0
    np.testing.assert_allclose(rig.truth(rig.registration, 0.0).brightness[:, :-8], start[:, 8:], atol=0.01)


def test_a_users_images_become_the_scene(tmp_path):
    lifetime = np.tile(np.linspace(1, 4, 256), (192, 1))
    np.savez(tmp_path / "scene.npz", light=np.ones((192, 256)), tau=lifetime, small=np.ones((3, 3)))
    files = {"simulation__brightness_file": "scene.npz:light", "simulation__lifetime_file": "scene.npz:tau"}
    rig = SimulatedRig(rig_settings(tmp_path, **files))
    np.testing.assert_allclose(rig.truth(rig.registration, 0.0).lifetime, lifetime, rtol=1e-5)
    with pytest.raises(FlimfuseError, match="192×256 but its lifetime is 3×3"):
        SimulatedRig(rig_settings(tmp_path, **files | {"simulation__lifetime_file": "scene.npz:small"}))
