import json
import math
from dataclasses import fields, replace

import numpy as np
import pytest

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.errors import FlimfuseError

CONDITIONS = {"delay_ns": 2.5, "roi": "full", "binning": 1, "cooled": True}


def header(**values):
    return np.frombuffer(json.dumps(values).encode(), np.uint8)


def first_format():
    """A SPAD calibration as format 1 stores it, which must always open."""
    return {
        "header": header(
            kind="SPAD", version=1, conditions=CONDITIONS, bin_width_ns=0.05, period_ns=12.5, pivot_ns=2.0,
            dark_exposure_ms=None, window_start_ns=0.0, window_stop_ns=0.4, irf_step_ns=0.05,
            irf_start_ns=1.9, lifetime_ns=2.5,
        ),
        "dead": np.array([[0, 1, 0], [0, 0, 0]], np.uint8),
        "hot": np.array([[0, 0, 0], [1, 0, 0]], np.uint8),
        "dark_counts": np.array([[1, 0, 2], [900, 3, 1]], np.float32),
        "skew_ns": np.array([[0.1, 0, -0.2], [0.3, 0, 0.5]], np.float32),
        "time_scale": np.ones((2, 3), np.float32),
        "bin_widths": np.ones(8, np.float32),
        "irf": np.array([1, 3, 1], np.float32),
    }  # fmt: skip


@pytest.fixture
def spad():
    return SpadCalibration.from_arrays(first_format())


@pytest.fixture
def camera():
    ones = np.ones((4, 5))
    return CameraCalibration(offset=100 * ones, gain=2 * ones, read_noise=3 * ones, conditions=CONDITIONS)


def test_the_first_formats_open(spad):
    assert (spad.shape, spad.conditions, spad.response.start_ns) == ((2, 3, 8), CONDITIONS, 1.9)
    assert spad.dead.dtype == bool
    assert math.isnan(spad.dark_exposure_ms)
    maps = {
        name: np.full((2, 2), value, np.float32)
        for value, name in enumerate(("offset", "gain", "read_noise"))
    }
    camera = CameraCalibration.from_arrays(
        {"header": header(kind="camera", version=1, conditions={}), **maps}
    )
    assert camera.read_noise[0, 0] == 2


@pytest.mark.parametrize("kind", ["spad", "camera"])
def test_a_file_holds_everything_and_is_never_overwritten(request, tmp_path, kind):
    record, path = request.getfixturevalue(kind), tmp_path / "calibration"
    assert all(array.dtype.kind in "uf" for array in record.to_arrays().values())
    record.save(path)
    with pytest.raises(FlimfuseError, match="already exists"):
        replace(record, conditions={}).save(path)
    loaded = type(record).load(path)
    for field in fields(record):
        np.testing.assert_equal(getattr(loaded, field.name), getattr(record, field.name))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (((3, 2, 8), 0.05, 12.5, None), "shape 2×3×8"),
        (((2, 3, 8), 0.0505, 12.5, None), "bin_width_ns"),
        (((2, 3, 8), 0.05, 20, None), "period_ns"),
        (((2, 3, 8), 0.05, 12.5, CONDITIONS | {"delay_ns": 3}), "delay_ns 2.5, but here it is 3"),
        (((2, 3, 8), 0.05, 12.5, {"delay_ns": 2.5}), "not set"),
    ],
)
def test_other_settings_are_refused_by_name(spad, arguments, named):
    spad.check((2, 3, 8), np.float32(0.05), 12.5, CONDITIONS | {"unrecorded": 1})
    with pytest.raises(FlimfuseError, match=named):
        spad.check(*arguments)


def test_a_camera_calibration_is_refused_under_other_settings(camera):
    camera.check((4, 5), CONDITIONS)
    with pytest.raises(FlimfuseError, match="shape"):
        camera.check((5, 4), CONDITIONS)
    with pytest.raises(FlimfuseError, match="roi"):
        camera.check((4, 5), CONDITIONS | {"roi": "centre"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": header(kind="SPAD", version=2)}, "upgrade"),
        ({"header": header(kind="camera", version=1)}, "not a SPAD"),
        ({"header": header(kind="SPAD", version=1)}, "not a whole"),
        ({"header": np.arange(9, dtype=np.uint8)}, "not a whole"),
        ({"skew_ns": np.zeros((3, 3))}, "wrong shape"),
        ({"time_scale": np.zeros((2, 3))}, "impossible"),
        ({"dark_counts": np.full((2, 3), np.nan)}, "impossible"),
        ({"irf": np.zeros(3)}, "impossible"),
    ],
)
def test_a_wrong_record_is_refused(change, message):
    with pytest.raises(FlimfuseError, match=message):
        SpadCalibration.from_arrays(first_format() | change)


def test_a_missing_cut_or_pickled_file_is_refused(spad, tmp_path):
    spad.save(tmp_path / "whole.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "whole.npz").read_bytes()[:500])
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], object))
    for name in ("missing.npz", "cut.npz", "pickled.npz"):
        with pytest.raises(FlimfuseError, match=name):
            SpadCalibration.load(tmp_path / name)
