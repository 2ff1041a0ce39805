import os
import threading
import time

import numpy as np
import pytest
from eztime import write_histogram, write_stream
from rigs import recorded, rig_settings

from flimfuse import FlimfuseError
from flimfuse.core.geometry import Circumstances
from flimfuse.core.options.files import PairGeometry
from flimfuse.drivers.conformance import check_driver
from flimfuse.drivers.protocol import Request
from flimfuse.drivers.registry import open_spad
from flimfuse.runs.placing import registration_of


def options(folder, **more):
    (folder / "eztime").mkdir(exist_ok=True)
    values = {
        "folder": "eztime",
        "bin_width_ns": 0.0411,
        "first_bin": 3548,
        "bins": 40,
        "settle_s": 0.05,
    } | more
    changes = {f"spad__options__{name}": value for name, value in values.items()}
    return changes | {"spad__driver": "flimera", "acquisition__trigger": "spad"}


def save(folder, number):
    """The file's number is its count of photons."""
    return write_stream(folder / "eztime" / f"cells_{number:04}.h5", [(1, 2, 3550)] * number)


def test_it_keeps_the_protocol(tmp_path):
    numbers = iter(range(1, 100))

    def fire(request):
        for _ in range(request.triggers or 3):
            save(tmp_path, next(numbers))

    settings = rig_settings(tmp_path, **options(tmp_path, latency_s=2.0))
    check_driver(lambda: open_spad(settings), fire=fire)
    assert next(numbers) == 10


def test_files_ten_seconds_late_with_the_first_lost_still_meet_their_frames(tmp_path):
    changes = options(tmp_path, latency_s=11.0) | {"acquisition__timeout_s": 5.0}
    save(tmp_path, 7)  # from an earlier measurement

    def eztime():
        while not any(tmp_path.glob("run/camera/0/c*")):
            time.sleep(0.05)
        time.sleep(10)
        for number in (10, 9, 11):
            save(tmp_path, number)

    threading.Thread(target=eztime, daemon=True).start()
    run = recorded(tmp_path, {"frames": 4}, **changes)
    assert [frame.cube.counts[1, 2, 2] for frame in run] == [9, 10, 11]
    assert [frame.record.shots[0].exposures["camera"] for frame in run] == [(1,), (2,), (3,)]
    assert [(drop.trigger, drop.exposures["camera"]) for drop in run.dropped] == [(0, (0,))]
    assert run[0].time_s < 1 < 10 < run.exposures["spad"][0].arrival_s


def test_a_half_written_file_is_waited_for(tmp_path):
    driver = open_spad(rig_settings(tmp_path, **options(tmp_path)))
    whole = save(tmp_path, 500)
    data = whole.read_bytes()
    whole.unlink()
    driver.start(Request(1, 10.0, 100.0))
    with (tmp_path / "eztime/cells_1.h5").open("wb", buffering=0) as file:
        for part in (b"", data[:2500]):
            file.write(part)
            assert driver.read(0.3) is None
        file.write(data[2500:])
    assert driver.read(5).data.sum() == 500


def test_another_bin_width_is_refused(tmp_path):
    driver = open_spad(rig_settings(tmp_path, **options(tmp_path)))
    driver.start(Request(1, 10.0, 100.0))
    write_histogram(tmp_path / "eztime/a1.h5", np.ones((128, 192, 40), np.uint8))
    with pytest.raises(FlimfuseError, match=r"bins of 0\.0374 ns"):
        driver.read(5)


@pytest.mark.parametrize("turned", [False, True])
def test_an_export_126_wide_keeps_its_columns_and_its_start_bin(tmp_path, turned):
    counts = np.zeros((192, 126, 60), np.uint8)
    counts[5, 0, 12] = counts[5, 125, 13] = 7
    driver = open_spad(rig_settings(tmp_path, **options(tmp_path, bin_width_ns=0.0374)))
    driver.start(Request(2, 10.0, 100.0))
    counts = counts.swapaxes(0, 1) if turned else counts
    write_histogram(tmp_path / "eztime/a1.h5", counts, StartBin=3540)
    assert np.argwhere(driver.read(5).data).tolist() == [[5, 1, 4], [5, 126, 5]]
    write_histogram(tmp_path / "eztime/a2.h5", counts, StartBin=3560)
    with pytest.raises(FlimfuseError, match="from bin 3560"):
        driver.read(5)


def test_a_file_is_timed_by_when_it_was_saved_and_a_series_under_way_is_noticed(tmp_path):
    driver = open_spad(rig_settings(tmp_path, **options(tmp_path)))
    driver.start(Request(2, 10.0, 100.0))
    assert driver.info.idle_s == np.inf
    os.utime(save(tmp_path, 1), (time.time() - 100,) * 2)
    save(tmp_path, 2)
    assert driver.read(5).latest_s < -50 < driver.read(5).latest_s
    assert driver.info.idle_s < 50


def test_photons_from_outside_the_sensor_cost_only_themselves(tmp_path):
    driver = open_spad(rig_settings(tmp_path, **options(tmp_path)))
    driver.start(Request(1, 10.0, 100.0))
    write_stream(tmp_path / "eztime/a1.h5", [(1, 2, 3550), (200, 2, 3550), (1, 130, 3550)])
    assert np.argwhere(driver.read(5).data).tolist() == [[1, 2, 2]]


def test_a_bare_array_126_wide_is_not_taken_for_an_even_grid():
    now = Circumstances(camera_shape=(384, 252), spad_shape=(192, 126, 8), bin_width_ns=0.04, period_ns=12.5)
    with pytest.raises(FlimfuseError, match="looks like a FLIMera's"):
        registration_of([], PairGeometry(), now)
    assert registration_of([], PairGeometry(layout="square"), now).factor == (2, 2)
