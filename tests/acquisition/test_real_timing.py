"""The simulated rig with real detectors' timing, through Micro-Manager, the recorder and the disk."""

import numpy as np
import pytest
from rigs import daemon_process, flimfuse_command, recorded, rig_file, rig_settings

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.acquisition.checked_pairing import BLINKED, DEAF
from flimfuse.acquisition.recorder import record
from flimfuse.core.cube import Cube
from flimfuse.core.plan import Plan
from flimfuse.rig.doctor import examine
from flimfuse.rig.guide import Guide
from flimfuse.rig.measurements import Bench
from flimfuse.rig.wiring import open_rig
from flimfuse.runs.pair_again import pair_again
from flimfuse.simulators.rig import BINS, SimulatedRig


@pytest.fixture(autouse=True)
def numbered_exposures(monkeypatch):
    """Plain light, with the trigger's number in a row that the blinks' brightness leaves out."""

    def exposure(shape, number, lit):
        data = np.full(shape, 10 * lit, np.uint16)
        data[1] = number
        return data

    monkeypatch.setattr(SimulatedRig, "frame", lambda rig, n, _, ms, lit: exposure(rig.camera_shape, n, lit))
    monkeypatch.setattr(
        SimulatedRig,
        "cube",
        lambda rig, n, _, ms, lit: Cube(exposure((*rig.sensor_shape, BINS), n, lit), 0.0411, 12.5),
    )


def real(source, fps=20.0, exposure_ms=None, **timing):
    changes = {f"simulation__timing__{name}": value for name, value in ({"readout_ms": 10} | timing).items()}
    changes |= {"acquisition__exposure_ms": exposure_ms} if exposure_ms else {}
    return changes | {
        "acquisition__trigger": source,
        "acquisition__fps": fps,
        "simulation__calibrated": False,
    }


def triggers(run):
    """Those of the stored pairs, each of which must be right and lit."""
    pairs = [(int(frame.camera[1, 0]), int(frame.cube.counts[1, 0, 0])) for frame in run]
    assert all(camera == spad for camera, spad in pairs), pairs
    assert all(frame.camera[0, 0] for frame in run)
    return [camera for camera, _ in pairs]


@pytest.mark.parametrize("source", ["spad", "camera", "external", "software"])
@pytest.mark.parametrize("timing", [{"counter_start": 0}, {"readout_ms": 23}])
def test_the_default_exposure_loses_nothing(tmp_path, source, timing):
    run = recorded(tmp_path, {"frames": 8}, **real(source, fps=10.0, **timing))
    assert triggers(run) == list(range(8))
    assert run.exposures["camera"][0].exposure_ms == pytest.approx(70)


@pytest.mark.parametrize("source", ["spad", "camera", "external", "software"])
def test_exposures_that_are_not_stored_shift_no_pair(tmp_path, source):
    """Three pictures to focus on, then two of a camera-only channel, then two pairs."""
    plan = {"frames": 2, "channels": ["mCherry", "GFP"], "camera_only": ["mCherry"], "autofocus": "software"}
    run = recorded(tmp_path, plan, **real(source, fps=10.0), autofocus__range_um=2)
    assert [int(frame.camera[1, 0]) for frame in run] == [3, 4, 5, 6]
    assert triggers(run[2:]) == [5, 6]


def test_a_deaf_camera_keeps_every_second_pair_and_the_run_says_why(tmp_path):
    run = recorded(tmp_path, {"frames": 12}, **real("spad", exposure_ms=50))
    assert triggers(run) == list(range(0, 12, 2))
    assert {drop.cause for drop in run.dropped} == {DEAF}


@pytest.mark.parametrize(("source", "late"), [("spad", "camera"), ("camera", "spad"), ("external", "spad")])
def test_a_blink_shows_a_late_start_until_the_latencies_are_measured(tmp_path, source, late):
    with open_rig(rig_settings(tmp_path, **real(source, **{f"{late}_late_ms": 80}))) as rig:
        blinked = record(rig, Plan(frames=40), tmp_path / "blinked")
        assert BLINKED in {drop.cause for drop in blinked.dropped}
        assert (triggers(blinked)[0], triggers(blinked)[-1]) == (2, 39)
        Guide(Bench(rig, print), 3, print).latency()
        timed = triggers(record(rig, Plan(frames=12), tmp_path / "timed"))
    assert timed == list(range(timed[0], timed[0] + 10))


def test_a_run_that_could_not_be_paired_is_paired_again(tmp_path):
    with pytest.raises(FlimfuseError, match=r"No frame was stored.*--pair-offset"):
        recorded(tmp_path, {"frames": 6}, **real("spad", camera_late_ms=80))
    assert triggers(pair_again(tmp_path / "run", tmp_path / "again", 2)) == [2, 3, 4, 5]
    assert flimfuse.verify_run(tmp_path / "again").dropped == 2
    for out, offset, words in (("again", 2, "already exists"), ("other", 9, "gives no pair")):
        with pytest.raises(FlimfuseError, match=words):
            pair_again(tmp_path / "run", tmp_path / out, offset)
    assert not (tmp_path / "other").exists()
    trusting = real("spad", camera_late_ms=80) | {"acquisition__pair_offset": 2}
    assert triggers(recorded(tmp_path, {"frames": 6}, "trusted", **trusting)) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (real("spad"), "20 whole pairs"),
        (real("spad", exposure_ms=50), "no time to read out"),
        (real("spad", free_running=True), "camera runs freely"),
        (real("spad", camera_late_ms=280), "camera starts late, and misses the first 6"),
        (real("camera", spad_late_ms=280), "SPAD array starts late"),
        (real("external") | {"simulation__lost_share": 0.2}, "trigger cable"),
    ],
)
def test_the_doctor_names_the_true_cause(tmp_path, changes, words):
    findings = examine(rig_settings(tmp_path, **changes))
    assert words in next(finding.text for finding in findings if finding.subject == "triggering")
    findings.close()


def test_a_daemons_unpaired_run_gets_its_results_from_the_command_line(tmp_path):
    changes = real("spad", camera_late_ms=80) | {"simulation__calibrated": True}
    with daemon_process(rig_file(tmp_path, **changes)) as (client, _):
        started = client.acquire(4, process=False)
        with pytest.raises(FlimfuseError, match="cannot be shown"):
            client.wait(started)
    flimfuse_command("process", started.path, "--pair-offset", 2, "--out", tmp_path / "paired")
    run = flimfuse.open_run(tmp_path / "paired")
    assert [frame.record.shots[0].exposures for frame in run] == [
        {"camera": (n,), "spad": (n + 2,)} for n in range(2)
    ]
    assert 1 < np.nanmedian(run[1].lifetime) < 4
