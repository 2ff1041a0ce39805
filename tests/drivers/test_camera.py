"""Through Micro-Manager's real C++ DemoCamera, and through a camera written in Python."""

import logging
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from rigs import demo_camera, latest, recorded, rig_settings, serving, until

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.core.limits import MAX_FRAMES
from flimfuse.core.settings import CameraSettings
from flimfuse.drivers.camera import Camera
from flimfuse.drivers.conformance import check_driver
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.paced import PacedDetector, SoftwareTrigger
from flimfuse.drivers.protocol import DetectorInfo, ExposureLost, Reading, Request
from flimfuse.drivers.python_camera import PythonCamera
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.run.writer import RunWriter


def numbered(number, time_s, request):
    return Reading(np.full((512, 512), number, np.uint16), time_s)


@contextmanager
def opened(kind, source=numbered, **changes):
    settings = CameraSettings(config=demo_camera()["camera__config"], **changes)
    microscope = Microscope()
    try:
        if kind == "c++":
            microscope.load(settings)
            yield Camera(microscope, settings), microscope.core
        else:
            sensor = PacedDetector(DetectorInfo((512, 512)), source, SoftwareTrigger())
            yield PythonCamera(microscope, settings, sensor), microscope.core
    finally:
        microscope.close()


def drain(camera, into):
    while not camera.finished:
        if reading := camera.read(0.1):
            into.append(reading)
    return into


@pytest.mark.parametrize("kind", ["c++", "python"])
def test_it_keeps_the_protocol(kind):
    with opened(kind) as (camera, _):
        check_driver(lambda: camera, fps=20)
        assert camera.info.shape == (512, 512)


@pytest.mark.parametrize("kind", ["c++", "python"])
def test_an_overflow_is_reported_after_the_frames_before_it(kind):
    with opened(kind, buffer_mb=4) as (camera, core):
        camera.start(Request(200, 500.0, 1.0))
        until(lambda: not core.isSequenceRunning())
        with pytest.raises(ExposureLost, match="buffer overflowed after"):
            drain(camera, readings := [])
        assert 4 <= len(readings) <= 8
        camera.start(Request(3, 50.0, 20.0))
        assert len(drain(camera, [])) == 3


def test_frames_pass_whole_and_in_order_through_a_buffer_that_wraps():
    with opened("python", buffer_mb=100) as (camera, _):
        camera.start(Request(600, 1000.0, 1.0))
        assert [(r.counter, r.data.min(), r.data.max()) for r in drain(camera, [])] == [
            (i, i, i) for i in range(600)
        ]


def test_a_failing_camera_is_not_taken_for_a_finished_one():
    with opened("python", lambda number, *rest: numbered(4 // (2 - number), *rest)) as (camera, _):
        camera.start(Request(5, 100.0, 1.0))
        with pytest.raises(FlimfuseError, match=r"camera failed: .*zero"):
            drain(camera, readings := [])
        assert len(readings) == 2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"properties": {"Nonsense": 1}}, "set the camera's 'Nonsense'"),
        ({"properties": {"PixelType": "32bitRGB"}}, "one grey image"),
        ({"adapters": "."}, "no device adapters"),
        ({"counter_key": "Nonsense"}, "no tag 'Nonsense'.*ImageNumber"),
    ],
)
def test_wrong_camera_settings_are_named(changes, words):
    with pytest.raises(FlimfuseError, match=words), opened("c++", **changes) as (camera, _):
        camera.start(Request(1, 10.0, 10.0))
        drain(camera, [])


def test_the_daemon_records_from_the_demo_camera_with_the_shutter_open_only_meanwhile(tmp_path):
    settings = rig_settings(tmp_path, **demo_camera(), acquisition__fps=2.0, camera__roi=[0, 0, 256, 128])
    with open_rig(settings) as rig, serving(rig) as client:
        assert not rig.microscope.core.getShutterOpen()
        started = client.acquire(3)
        until(rig.microscope.core.getShutterOpen)
        status = client.wait(started)
        assert not rig.microscope.core.getShutterOpen()
    run = flimfuse.open_run(status.path)
    assert (status.stored, status.dropped, run[2].camera.shape) == (3, 0, (128, 256))
    assert run[2].camera.std() > 0
    with pytest.raises(FlimfuseError, match=r"raw data only.*calibrate registration"):
        _ = run[0].lifetime


def test_an_overflow_of_the_demo_camera_fails_the_run_and_is_listed(tmp_path, monkeypatch):
    write = RunWriter.start_exposure
    changes = {"camera__buffer_mb": 4, "acquisition__fps": 200.0, "simulation__pool": 1}
    with open_rig(rig_settings(tmp_path, **demo_camera(), **changes)) as rig, serving(rig) as client:

        def stalled_disk(self, detector, data):
            until(rig.microscope.core.isBufferOverflowed)
            return write(self, detector, data)

        monkeypatch.setattr(RunWriter, "start_exposure", stalled_disk)
        with pytest.raises(FlimfuseError, match="buffer overflowed"):
            client.wait(client.acquire(500))
        verdict = flimfuse.verify_run(latest(client).path)
        assert not rig.microscope.core.getShutterOpen()
    assert "overflowed" in verdict.error
    assert verdict.dropped > 0
    assert any("overflowed" in problem for problem in verdict.problems)
    assert verdict.corrupt == 0


def test_the_daemons_imports_leave_logging_alone_and_torch_out():
    code = (
        "import flimfuse.rig.wiring, flimfuse.acquisition.daemon, flimfuse.processing.pipeline, logging, sys;"
    )
    code += "print(logging.getLogger().level, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        str(logging.WARNING),
        "False",
    ]


def test_a_camera_with_no_rate_property_is_paced(tmp_path):
    changes = {"acquisition__fps": 4.0, "acquisition__exposure_ms": 50, "simulation__calibrated": False}
    run = recorded(tmp_path, {"frames": 6}, **demo_camera(), **changes, camera__roi=[0, 0, 64, 64])
    assert (len(run), run.dropped, len(run.exposures["camera"])) == (6, [], 6)
    times = [[exposure.time_s for exposure in run.exposures[name]] for name in ("camera", "spad")]
    np.testing.assert_allclose(*times, atol=0.125)


def test_a_camera_of_32_bits_is_recorded(tmp_path):
    changes = {"camera__properties__PixelType": "32bit", "simulation__calibrated": False}
    run = recorded(tmp_path, {"frames": 1, "fps": 2, "exposure_ms": 20}, **demo_camera(), **changes)
    assert run[0].camera.dtype == np.uint32
    assert run[0].camera.any()


def test_an_endless_sequence_is_not_the_length_that_andor_takes_for_live_mode(monkeypatch):
    with opened("c++") as (camera, core):
        asked = []
        monkeypatch.setattr(core, "startSequenceAcquisition", lambda *arguments: asked.append(arguments))
        camera.start(Request(None, 10.0, 10.0))
    assert MAX_FRAMES < asked[0][0] < 2**31 - 1
