"""Runs as each release wrote them, which must always open."""

import csv
import json

import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from small_runs import kept_run

import flimfuse
from flimfuse.storage.run.writer import RunWriter


def test_a_run_of_format_1_still_opens_whole_and_can_be_redone(tmp_path):
    kept_run(tmp_path, 1)
    verdict, run = flimfuse.verify_run(tmp_path), flimfuse.open_run(tmp_path, "0-live")
    assert (verdict.stored, verdict.dropped, verdict.processed, verdict.corrupt) == (2, 1, 2, 0)
    assert [len(frame.cubes) for frame in run] == [2, 1]
    assert run.calibrations(0).spad.lifetime_ns == 2.5
    assert np.median(run[0].lifetime) == pytest.approx(2.5, abs=0.1)
    redone = flimfuse.process_run(tmp_path, "live", seed=1)
    np.testing.assert_allclose(redone[0].lifetime, run[0].lifetime, atol=0.3)


def test_a_run_of_format_2_still_opens_whole_and_can_be_redone(tmp_path):
    kept_run(tmp_path, 2)
    verdict, run = flimfuse.verify_run(tmp_path), flimfuse.open_run(tmp_path, "0-live")
    assert (verdict.stored, verdict.processed, verdict.corrupt) == (4, 4, 0)
    assert [run.outcome(frame, run.results).key_frame for frame in run.frames] == [None, None, None, 0]
    assert np.median(run[3].lifetime) == pytest.approx(2.0, abs=0.1)
    assert "invent" in flimfuse.open_run(tmp_path).results.caveat
    redone = flimfuse.process_run(tmp_path, "live", reconstruction="sisifus")
    np.testing.assert_allclose(redone[3].lifetime, run[3].lifetime, atol=0.1)


def test_a_run_of_format_3_still_opens_whole_and_can_be_redone(tmp_path):
    kept_run(tmp_path, 3)
    verdict, run = flimfuse.verify_run(tmp_path), flimfuse.open_run(tmp_path, "0-live")
    assert (verdict.stored, verdict.processed, verdict.corrupt) == (4, 4, 0)
    assert (run.outcome(run.frames[3], run.results).pooled, run.events[0].text) == (
        (0, 1, 2),
        "drug added",
    )
    assert run[3].sums.shape[:2] == (8, 8)
    assert np.median(run[3].lifetime) == pytest.approx(2.0, abs=0.1)
    flimfuse.export_run(tmp_path, tmp_path / "kept.csv", results="0-live")
    (row, *_) = csv.DictReader((tmp_path / "kept.csv").read_text("utf-8-sig").splitlines())
    assert float(row["lifetime_ns"]) == pytest.approx(2.0, abs=0.1)
    redone = flimfuse.process_run(tmp_path, "live", method="mle")
    np.testing.assert_allclose(redone[3].lifetime, run[3].lifetime, atol=0.1)


@pytest.mark.parametrize("format", [1, 2, 3])
def test_a_kept_run_exports_and_stays_plain_zarr_when_it_is_redone(tmp_path, format):
    run = kept_run(tmp_path / "run", format)
    name, lifetimes, cameras = (
        run.results.name,
        [f.lifetime for f in run],
        zarr.open(run.path / "camera/0")[:],
    )
    for ending in ("tif", "png", "csv", "html"):
        flimfuse.export_run(run.path, tmp_path / f"a.{ending}")
    redone = flimfuse.process_run(run.path, "live", reconstruction="sisifus", method="com")
    flimfuse.export_run(run.path, tmp_path / "b.tif", results=name)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), tifffile.imread(tmp_path / "b.tif"))
    group = zarr.open(run.path, mode="r")
    assert group.attrs["flimfuse"]["format"] == 3, "which earlier releases refuse"
    np.testing.assert_array_equal(group["camera/0"][:], cameras)
    np.testing.assert_array_equal(group[f"earlier/{name}/lifetime/0"][:], lifetimes)
    np.testing.assert_array_equal(group["lifetime/0"][:], [frame.lifetime for frame in redone])
    yaozarrs.validate_zarr_store(run.path)
    assert flimfuse.verify_run(run.path).corrupt == 0


def test_an_earlier_format_is_kept_until_something_is_added_and_its_results_are_never_mixed(tmp_path):
    run = kept_run(tmp_path, 2)
    with pytest.raises(flimfuse.FlimfuseError):
        flimfuse.process_run(tmp_path, method="no such fit")
    assert json.loads((tmp_path / "zarr.json").read_text())["attributes"]["flimfuse"]["format"] == 2
    kept = run[0].lifetime
    (tmp_path / "lifetime/0/c/1/0/0").unlink()
    with RunWriter(tmp_path) as writer:
        assert (len(writer.unfinished()), writer.result_sets[-1].name) == (4, "2-sri-net")
    np.testing.assert_array_equal(flimfuse.open_run(tmp_path, "1-sri-net")[0].lifetime, kept)
