"""A frame that is dropped, or whose record is damaged, moves no other."""

import csv

import numpy as np
import pytest
import tifffile
import zarr
from small_runs import small_run

import flimfuse
from flimfuse.export.stacks import Place, Stacks
from flimfuse.storage.run import pyramids
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.records import Frame
from flimfuse.viewer.source import Shown


def test_the_other_frames_keep_their_numbers(tmp_path, monkeypatch):
    run = small_run(tmp_path / "run", frames=4)
    lifetimes, journal = np.array([frame.lifetime for frame in run]), run.path / JOURNAL
    journal.write_bytes(journal.read_bytes().replace(b'"frame","index":1', b'"frame","indeX":1'))
    lifetimes[1] = np.nan
    for name, options in [("a.tif", {}), ("a.csv", {}), ("a.html", {}), ("3.tif", {"frame": 3})]:
        flimfuse.export_run(run.path, tmp_path / name, **options)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif")[:, 1], lifetimes)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "3.tif")[1], lifetimes[3])
    rows = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert [(row["frame"], row["time_s"]) for row in rows] == [("0", "0"), ("2", "0.2"), ("3", "0.3")]
    with pytest.raises(flimfuse.FlimfuseError, match="no frame 1"):
        flimfuse.export_run(run.path, tmp_path / "1.png", frame=1)
    np.testing.assert_array_equal(flimfuse.read_image(f"{run.path}:lifetime@2"), lifetimes[2])

    shown = Shown(run.path)
    assert (shown.newest(), shown.stacks.frame_at(Place(0, 0, 1))) == (3, None)
    np.testing.assert_array_equal(shown.frame(shown.stacks.frame_at(Place(0, 0, 2))).lifetime, lifetimes[2])

    monkeypatch.setattr(pyramids, "LARGEST_PLAIN_SIDE", 8)
    monkeypatch.setattr(pyramids, "COARSEST_SIDE", 8)
    pyramids.add_pyramids(run.path)
    np.testing.assert_array_equal(zarr.open(run.path / "lifetime/1")[:], [*map(pyramids.halved, lifetimes)])


def test_frames_are_placed_by_their_step():
    steps = [{"t": t, "p": p, "z": z} for t in range(2) for p in range(3) for z in range(2)]
    del steps[2:5]  # all of the second position's first visit, and a plane of the third's
    stacks = Stacks([Frame(index=i, shots=(), step=step) for i, step in enumerate(steps)])
    assert (stacks.sizes, stacks.frame_at(Place(1, 0, 0))) == (Place(3, 2, 2), None)
    for i, step in enumerate(steps):
        assert stacks.place_of(i) == Place(step["p"], step["z"], step["t"])
        assert stacks.frame_at(stacks.place_of(i)) == i
