import csv

import cv2
import numpy as np
import pytest
import tifffile
from one_detector_runs import RAMP, camera_run, spad_run

from flimfuse import FlimfuseError, export_run, verify_run

CAVEAT = "can invent detail"


def first_row(path):
    with path.open(encoding="utf-8-sig") as file:
        return next(csv.DictReader(file))


def test_a_camera_run_exports_its_intensity_and_refuses_what_needs_lifetimes(tmp_path):
    run = camera_run(tmp_path / "run")
    for ending in ("tif", "avi", "csv", "html"):
        export_run(run, tmp_path / f"a.{ending}")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        np.testing.assert_array_equal(file.asarray()[1], [RAMP, RAMP / 10])
        assert CAVEAT in file.ome_metadata
    picture = cv2.VideoCapture(str(tmp_path / "a.avi")).read()[1]
    assert (np.diff(picture[len(picture) // 2, 50:700:100, 0].astype(int)) > 20).all()
    row, page = first_row(tmp_path / "a.csv"), (tmp_path / "a.html").read_text("utf-8")
    assert (float(row["mean_intensity"]), float(row["area_um2"])) == (RAMP.mean(), RAMP.size / 4)
    assert "lifetime_ns" not in row
    assert CAVEAT in page.partition("<h2>")[0]
    for name, options in (("a.phasor.tif", {}), ("a.png", {"low_ns": 1})):
        with pytest.raises(FlimfuseError, match="has no lifetimes"):
            export_run(run, tmp_path / name, **options)
    assert (verify_run(run).processed, verify_run(run).corrupt) == (2, 0)


def test_a_run_without_a_camera_exports_its_lifetimes_and_phasors(tmp_path):
    run = spad_run(tmp_path / "run")
    for ending in ("csv", "phasor.tif"):
        export_run(run, tmp_path / f"a.{ending}", frame=0)
    row = first_row(tmp_path / "a.csv")
    assert int(row["spad_samples"]) == 12 * 16
    assert float(row["pooled_lifetime_ns"]) == pytest.approx(2, rel=0.05)
    with tifffile.TiffFile(tmp_path / "a.phasor.tif") as file:
        assert CAVEAT in file.ome_metadata
        assert np.median(file.series[1].asarray()) == pytest.approx(
            1 / (1 + (4 * np.pi / 12.5) ** 2), abs=0.03
        )
