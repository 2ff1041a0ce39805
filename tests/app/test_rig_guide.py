"""The rig guide, followed command by command on the simulated rig."""

import os
import re
import shutil
import time

import numpy as np
import pytest
from manual import Reader, examples
from rigs import demo_camera, flimfuse_command, recorded, rig_settings

import flimfuse
from flimfuse.acquisition.readiness import assess, optical_conditions
from flimfuse.core.settings import load_settings
from flimfuse.registration.homography import transform
from flimfuse.registration.layout import to_pitches
from flimfuse.rig.doctor import examine
from flimfuse.rig.guide import Guide
from flimfuse.rig.measurements import Bench
from flimfuse.rig.wiring import open_rig
from flimfuse.simulators.rig import UM_PER_PITCH, SimulatedRig
from flimfuse.storage.calibration_folder import keep_calibration


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """A rig that has been set up and used, and what each command said, in order."""
    folder = tmp_path_factory.mktemp("guide")
    with pytest.MonkeyPatch.context() as patch, Reader(patch) as reader:
        patch.chdir(folder)
        for example in examples("rig-guide.md"):
            reader.follow(example)
    return folder, reader.said


@pytest.fixture
def folder(followed):
    return followed[0]


def test_from_init_to_a_stored_double_scan_time_lapse(followed):
    folder, said = followed
    assert "FAIL timing" in said["doctor"]
    pictures = re.findall(r"Picture: .*png", said["calibrate"])
    assert len(pictures) == len(list(folder.glob("calibration/*/*.png"))) == 11
    assert "FAIL" not in flimfuse_command("doctor", cwd=folder).stdout
    assert "3 processed" in said["status"]
    assert "3 stored, 0 dropped, 3 processed" in said["verify"]
    run, rig = (
        flimfuse.open_run(folder / "runs/first.ome.zarr"),
        SimulatedRig(load_settings(folder / "rig.toml")),
    )
    assert np.sqrt(np.mean((run[0].lifetime - rig.truth(rig.registration, 0.0).lifetime) ** 2)) < 0.17
    assert run[2].time_s >= 4
    assert run[2].quality["shot1_x_pitch"] == pytest.approx(2, abs=0.2)
    assert run.results.registrations[0].pixel_um == pytest.approx(UM_PER_PITCH / 4, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "step", "words"),
    [
        ({"camera__objective": "60x"}, "registration", "camera.objective '100x', but here it is '60x'"),
        ({"laser__rate_mhz": 40}, "timing", "period_ns 12.5"),
        ({"spad__sync_delay_ns": 1.5}, "timing", "sync_delay_ns"),
    ],
)
def test_a_changed_setting_invalidates_its_calibration(folder, tmp_path, changes, step, words):
    same = {
        "calibration_folder": folder / "calibration",
        "camera__objective": "100x",
        "simulation__calibrated": False,
    }
    with open_rig(rig_settings(tmp_path, **same | changes)) as rig:
        problems = assess(rig.settings, rig.circumstances()).problems
    assert list(problems) == [step]
    assert words in problems[step]


def test_a_real_cameras_region_binning_and_turret_invalidate_the_registration(tmp_path):
    with open_rig(rig_settings(tmp_path, **demo_camera())) as rig:
        made = rig.spad.rig.registration.changed(conditions=optical_conditions(rig.circumstances()))
        keep_calibration(rig.settings.calibration_folder, "registration", made)
        core = rig.microscope.core
        for change, undo, words in (
            (lambda: core.setROI(4, 4, 400, 400), core.clearROI, "camera.roi"),
            (lambda: core.setState("Objective", 3), lambda: core.setState("Objective", 1), "turret"),
            (lambda: core.setProperty("Camera", "Binning", 2), lambda: None, "camera"),
        ):
            assert not assess(rig.settings, rig.circumstances(), rig.built_in).problems
            change()
            assert words in assess(rig.settings, rig.circumstances(), rig.built_in).withheld
            undo()


def test_points_replace_the_registration_only_if_the_pictures_bear_them_out(tmp_path):
    spad = np.array([[4, 2], [5, 28], [43, 26], [42, 4]])
    with open_rig(rig_settings(tmp_path, simulation__calibrated=False)) as rig:
        camera = transform(rig.spad.rig.registration.matrix, to_pitches(spad, "flimera", (48, 32)))
        for name, seen in (("right", camera), ("wrong", camera + 60)):
            header = {"header": "camera_y,camera_x,spad_y,spad_x", "comments": ""}
            np.savetxt(tmp_path / f"{name}.csv", np.hstack([seen, spad]), delimiter=",", **header)
        guide = Guide(Bench(rig, print), 3, print)
        guide.registration(tmp_path / "right.csv")
        saved = (tmp_path / "calibration/registration.json").read_text()
        with pytest.raises(flimfuse.FlimfuseError, match="do not match"):
            guide.registration(tmp_path / "wrong.csv")
    assert (tmp_path / "calibration/registration.json").read_text() == saved


def test_a_run_recorded_before_calibrating_gets_each_channels_results_afterwards(folder, tmp_path):
    """The fit is kept from aligning the response, so that another channel's calibration would show."""
    plan = {"channels": ["mCherry", "GFP"]}
    run = recorded(tmp_path, plan, simulation__calibrated=False, camera__objective="100x")
    with pytest.raises(flimfuse.FlimfuseError, match=r"raw data only.*--rig"):
        flimfuse.process_run(run.path)
    rig = SimulatedRig(rig_settings(tmp_path))
    for frame in flimfuse.process_run(run.path, "live", rig=folder / "rig.toml", align_irf=False):
        rig.channel = frame.channel
        assert np.sqrt(np.mean((frame.lifetime - rig.truth(rig.registration, 0.0).lifetime) ** 2)) < 0.2
        assert abs(frame.quality["drift_y_pitch"]) < 0.2


def test_no_channel_takes_anothers_timing_or_one_from_before_channels(folder, tmp_path):
    def problems(rig):
        return assess(rig.settings, rig.circumstances()).problems

    (kept := tmp_path / "calibration").mkdir()
    for name in ("timing.npz", "registration.json"):
        shutil.copy(folder / "calibration" / name, kept)
    with open_rig(rig_settings(tmp_path, simulation__calibrated=False, camera__objective="100x")) as rig:
        assert not problems(rig)
        rig.microscope.core.setConfig("Channel", "mCherry")  # by the microscope's own buttons
        assert list(problems(rig)) == ["timing"]
        assert '--channel "Channel/mCherry"' in problems(rig)["timing"]
        keep_calibration(kept, "timing", flimfuse.SpadCalibration.load(kept / "timing.npz"))
        assert not problems(rig)
        rig.presets.switch(rig.channel("mCherry"))
        assert list(problems(rig)) == ["timing"]


def test_a_wrong_dye_and_an_old_calibration_are_noticed(folder):
    settings = load_settings(folder / "rig.toml")
    with open_rig(settings) as rig, pytest.raises(flimfuse.FlimfuseError, match=r"should measure 4\.1 ns"):
        Guide(Bench(rig, print), 3, print).check(4.1)
    os.utime(folder / "calibration/timing.npz", (time.time() - 90 * 86400,) * 2)
    assert any("90 days ago" in finding.text and finding.level == "warn" for finding in examine(settings))


def test_a_shifters_true_move_is_calibrated(tmp_path):
    changes = {"scan__device": "Shifter", "simulation__move_error": 0.2, "simulation__backlash_um": 0.2}
    with open_rig(rig_settings(tmp_path, **changes, acquisition__backlash_um=0.4)) as rig:
        found = Bench(rig, print).measure_moves("shifter", 1)[0]
    np.testing.assert_allclose(found.pitches_per_um, np.eye(2)[::-1] * 1.2 / UM_PER_PITCH, atol=0.03)


def test_the_doctor_names_a_missing_configuration_and_lost_triggers(tmp_path):
    missing = {"camera__driver": "micro-manager", "camera__config": "absent.cfg"}
    for changes, subject in ((missing, "devices"), ({"simulation__lost_share": 0.3}, "triggering")):
        failed = [
            finding.subject
            for finding in examine(rig_settings(tmp_path, **changes))
            if finding.level == "FAIL"
        ]
        assert subject in failed
