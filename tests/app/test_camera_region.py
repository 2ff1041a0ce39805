"""Calibrations made on one region of the camera hold on any other that covers the SPAD field."""

import re

import numpy as np
import pytest
from rigs import demo_camera, rig_settings

import flimfuse
from flimfuse.acquisition.readiness import assess, move_calibration, optical_conditions
from flimfuse.acquisition.recorder import record
from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.geometry import Registration
from flimfuse.core.plan import Plan
from flimfuse.core.settings import load_settings
from flimfuse.registration.camera_region import CameraRegion, field_region, maps_under, registration_under
from flimfuse.registration.homography import register
from flimfuse.rig.doctor import examine
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.calibration_folder import keep_calibration

RIG = """laser.rate_mhz = 80.0
camera.driver = "simulated"
spad = {driver = "simulated", layout = "flimera"}
simulation = {motion_px_s = 0, bleaching_per_s = 0}
"""


def settings_with(folder, line=""):
    (folder / "rig.toml").write_text(RIG + line)
    return load_settings(folder / "rig.toml")


def test_the_offered_region_gives_the_whole_sensors_results(tmp_path):
    with open_rig(settings_with(tmp_path)) as rig:
        known, conditions = rig.built_in, optical_conditions(rig.circumstances())
        folder = rig.settings.calibration_folder
        keep_calibration(folder, "registration", known.registration.changed(conditions=conditions))
        keep_calibration(folder, "stage", known.moves[0].changed(conditions=conditions))
        keep_calibration(folder, "camera", known.camera)
        keep_calibration(folder, "timing", known.spad)
        record(rig, Plan(frames=1), tmp_path / "whole")
    offer = next(found.text for found in examine(rig.settings) if found.subject == "region")
    with open_rig(settings_with(tmp_path, re.search(r"camera\.roi = .*", offer)[0])) as rig:
        assert move_calibration(rig.settings, rig.circumstances(), rig.built_in, "stage")
        record(rig, Plan(frames=1), tmp_path / "part")
    whole, part = (
        flimfuse.process_run(tmp_path / name, "live", rig=tmp_path / "rig.toml")[0]
        for name in ("whole", "part")
    )
    x, y, width, height = rig.settings.camera.roi
    assert part.camera.size < whole.camera.size
    assert np.array_equal(part.camera, whole.camera[y : y + height, x : x + width])
    np.testing.assert_allclose(part.intensity, whole.intensity, rtol=1e-3, atol=0.01)
    np.testing.assert_allclose(part.lifetime, whole.lifetime, rtol=1e-3)


def test_a_region_that_cuts_the_field_or_leaves_the_maps_is_refused(tmp_path):
    with open_rig(settings_with(tmp_path, "camera.roi = [0, 0, 256, 512]")) as rig:
        ready = assess(rig.settings, rig.circumstances(), rig.built_in)
    assert "cuts off part of the SPAD field: set camera.roi = [" in ready.withheld
    with pytest.raises(flimfuse.FlimfuseError, match="reaches beyond"):
        maps_under(ready.calibrations.camera, CameraRegion(0, 0, 512, 512))
    off = settings_with(tmp_path, "camera.roi = [400, 0, 256, 512]")
    with pytest.raises(flimfuse.FlimfuseError, match="within the sensor"), open_rig(off):
        pass


@pytest.mark.parametrize("seed", range(10))
def test_a_registration_follows_any_two_regions(seed):
    rng = np.random.default_rng(seed)
    sensor, turn, (x, y) = rng.random((500, 600)), rng.uniform(0, 7), rng.integers(0, 40, 2).tolist()
    cos, sin = 5 * np.cos(turn), 5 * np.sin(turn)
    then = CameraRegion(x, y, 550, 450)
    made = Registration(
        layout="square",
        sensor_shape=(16, 24),
        matrix=[[cos, -sin, 220], [sin, cos, 270], [1e-4, 0, 1]],
        conditions={"camera ROI": str(then)},
    )
    now = field_region(made, then)
    before, after = (sensor[r.y : r.y + r.height, r.x : r.x + r.width] for r in (then, now))
    moved = register(after, registration_under(made, now))
    assert np.isfinite(moved).all() and after.size < before.size / 3
    np.testing.assert_allclose(moved, register(before, made), atol=0.04)  # OpenCV rounds to 1/32 pixel


def test_calibrations_follow_the_region_that_micro_managers_camera_reports(tmp_path):
    given = demo_camera() | {"simulation__calibrated": False}
    maps = np.random.default_rng(0).uniform(1, 2, (512, 512)).astype(np.float32)
    with open_rig(rig_settings(tmp_path, **given)) as rig:
        now, folder = rig.circumstances(), rig.settings.calibration_folder
    made = Registration(
        layout="flimera",
        sensor_shape=now.spad_shape[:2],
        matrix=[[3, 0, 150], [0, 3, 200], [0, 0, 1]],
        conditions=optical_conditions(now),
    )
    keep_calibration(folder, "registration", made)
    keep_calibration(
        folder, "camera", CameraCalibration(offset=maps, gain=maps, read_noise=maps, conditions=now.camera)
    )
    with open_rig(rig_settings(tmp_path, **given, camera__roi=[160, 128, 256, 224])) as rig:
        ready = assess(rig.settings, rig.circumstances())
    assert ready.problems.keys() == {"timing"}
    assert ready.registration.matrix == ((3, 0, 22), (0, 3, 40), (0, 0, 1))
    assert np.array_equal(ready.calibrations.camera.gain, maps[128:352, 160:416])
