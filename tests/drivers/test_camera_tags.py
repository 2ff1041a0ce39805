"""Tags as the vendors' adapters write them, for frames 100 ms apart of which the third is held up."""

import pytest

from flimfuse.core.settings import CameraSettings
from flimfuse.drivers.camera_tags import Tags

ARRIVED_MS = [60, 160, 345, 360]
VENDORS = {
    "PVCAM": lambda n: {"PVCAM-FrameNr": str(n + 1), "PVCAM-TimeStampBOF": str(70_000 + 1000 * n)},
    "PVCAM with metadata": lambda n: {"PVCAM-TimeStampBOF": "5", "PVCAM-FMD-TimestampBofPs": str(10**11 * n)},
    "Andor": lambda n: {"Andor sCMOS Camera-ElapsedTime-ms(HW)": f"{100 * n} [{n / 10} seconds]"},
}


def times_ms(own, read_ms=ARRIVED_MS, elapsed_ms=ARRIVED_MS):
    tags = Tags(CameraSettings(config="x.cfg"), started_s=0.0)
    frames = [{"ElapsedTime-ms": str(elapsed), **own(n)} for n, elapsed in enumerate(elapsed_ms)]
    return [
        1000 * tags.arrived_s(frame, now / 1000, 0.05) for frame, now in zip(frames, read_ms, strict=True)
    ]


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_cameras_own_clock_takes_out_the_delay(vendor):
    assert times_ms(VENDORS[vendor]) == pytest.approx([60, 160, 260, 360], abs=0.1)


@pytest.mark.parametrize("own", [lambda n: {}, lambda n: {"Andor-ElapsedTime-ms(HW)": f"1.000{n}e+07"}])
def test_without_one_frames_are_timed_on_arrival_however_late_they_are_read(own):
    assert times_ms(own, read_ms=[900] * 4) == pytest.approx(ARRIVED_MS, abs=0.1)


@pytest.mark.parametrize("start_ms", [-60, 5_000_000])
def test_an_elapsed_time_from_another_origin_never_makes_a_frame_early(start_ms):
    elapsed_ms = [start_ms + arrived for arrived in ARRIVED_MS]
    assert times_ms(lambda n: {}, elapsed_ms=elapsed_ms) == pytest.approx(ARRIVED_MS, abs=0.1)


def test_pvcams_counter_needs_no_setting():
    tags = Tags(CameraSettings(config="x.cfg"), 0.0)
    assert (tags.counter(VENDORS["PVCAM"](0)), tags.counter({})) == (0, None)
