"""An edge-triggered camera in Micro-Manager beside EzTime's folder, both by the computer's own clock.

The rate is slow, so that a busy computer is still well within an interval.
"""

import threading
import time

import numpy as np
import pytest
from eztime import write_histogram
from rigs import rig_settings

from flimfuse.acquisition.checked_pairing import BLINKED
from flimfuse.acquisition.readiness import BuiltIn
from flimfuse.acquisition.recorder import record
from flimfuse.acquisition.rig import Rig
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.plan import Plan
from flimfuse.drivers.camera import Camera
from flimfuse.drivers.flimera import FlimeraFolder
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.mm import CameraDevice, ShutterDevice

FPS, TRIGGERS = 4, 16


class Shutter(ShutterDevice):
    def __init__(self):
        super().__init__()
        self.changes = [(0.0, False)]

    def get_open(self):
        return self.changes[-1][1]

    def set_open(self, open):
        self.changes.append((time.time(), open))

    def picture(self, shape, trigger, start, length_s):
        """Its light, and its trigger's number in a row that the blinks' brightness leaves out."""
        moments = np.linspace(start, start + length_s, 100)
        data = np.full(
            shape, sum([on for at, on in self.changes if at <= now][-1] for now in moments), np.uint16
        )
        data[1] = trigger
        return data


class EdgeTriggered(CameraDevice):
    def __init__(self, shutter, source_late_s, missed):
        super().__init__()
        self._shutter, self._source_late_s, self._missed = shutter, source_late_s, missed
        self._exposure_ms, self.armed = 10.0, threading.Event()

    def get_exposure(self):
        return self._exposure_ms

    def set_exposure(self, exposure):
        self._exposure_ms = exposure

    def get_binning(self):
        return 1

    def shape(self):
        return 16, 16

    def dtype(self):
        return np.uint16

    def start_sequence(self, n, get_buffer):
        self.first, exposure_s = time.time() + self._source_late_s, self._exposure_ms / 1000
        self.armed.set()
        for count in range(n):
            start = self.first + (count + self._missed) / FPS
            time.sleep(max(0, start + exposure_s + 0.02 - time.time()))
            picture = self._shutter.picture(self.shape(), count + self._missed, start, exposure_s)
            get_buffer(self.shape(), np.uint16)[:] = picture
            yield {"PVCAM-FrameNr": str(count + 1), "PVCAM-TimeStampBOF": str(round(1e4 * count / FPS))}


def eztime(folder, camera, shutter, slow_s, files):
    camera.armed.wait()
    for trigger in range(files):
        start = camera.first + trigger / FPS
        time.sleep(max(0, start + 1 / FPS + slow_s - time.time()))
        write_histogram(folder / "part", shutter.picture((192, 126, 4), trigger, start, 1 / FPS))
        (folder / "part").rename(folder / f"a{trigger + 1}.h5")


def recorded(tmp_path, frames, files, source_late_s, missed, slow_s):
    options = {"folder": ".", "bin_width_ns": 0.0374, "bins": 4, "settle_s": 0.05}
    changes = {f"spad__options__{name}": value for name, value in options.items()}
    settings = rig_settings(tmp_path, **changes, acquisition__trigger="spad", acquisition__fps=FPS)
    microscope, shutter = Microscope(), Shutter()
    camera = EdgeTriggered(shutter, source_late_s, missed)
    for label, device in (("Camera", camera), ("Shutter", shutter)):
        microscope.core.loadPyDevice(label, device)
        microscope.core.initializeDevice(label)
    microscope.core.setCameraDevice("Camera")
    microscope.core.setShutterDevice("Shutter")
    rig = Rig(settings, microscope, Camera(microscope, settings.camera), FlimeraFolder(settings), BuiltIn())
    threading.Thread(target=eztime, args=(tmp_path, camera, shutter, slow_s, files), daemon=True).start()
    try:
        return record(rig, Plan(frames=frames), tmp_path / "run")
    finally:
        microscope.close()


def test_a_burst_too_short_to_blink_is_paired_if_eztime_stops_at_its_count(tmp_path):
    for name in ("stops", "goes on"):
        (tmp_path / name).mkdir()
    run = recorded(tmp_path / "stops", 2, 2, 0.0, 0, 0.4)
    assert [(frame.camera[1, 0], frame.cube.counts[1, 1, 0]) for frame in run] == [(0, 0), (1, 1)]
    with pytest.raises(FlimfuseError, match="cannot be shown"):
        recorded(tmp_path / "goes on", 2, 3, -1 / FPS, 1, 0.4)


@pytest.mark.parametrize(("source_late_s", "missed", "slow_s"), [(0.9, 0, 0.6), (0.0, 2, 0.5)])
def test_a_blink_tells_a_late_eztime_from_a_late_camera(tmp_path, source_late_s, missed, slow_s):
    run = recorded(tmp_path, TRIGGERS, TRIGGERS, source_late_s, missed, slow_s)
    pairs = [(frame.camera[1, 0], frame.cube.counts[1, 1, 0]) for frame in run]
    assert all(camera == spad for camera, spad in pairs), pairs
    assert len(pairs) >= 4
    assert min(frame.cube.counts[0, 1, 0] for frame in run) >= 80
    assert BLINKED in {drop.cause for drop in run.dropped}
    assert run[0].time_s > source_late_s
