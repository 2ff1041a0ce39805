"""A frame that is dropped, or whose record is damaged, moves no other."""

import csv

import numpy as np
import pytest
import tifffile
import zarr
from small_runs import STREAMS, small_run

import flimfuse
from flimfuse.acquisition.framing import Framer
from flimfuse.core.job import Calibrations
from flimfuse.export.stacks import Place, Stacks
from flimfuse.storage.run import pyramids
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.records import Burst, BurstEnd, Exposure
from flimfuse.storage.run.writer import RunWriter
from flimfuse.viewer.shown import Shown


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


def test_frames_are_placed_by_their_step_and_turn_whichever_are_dropped(tmp_path):
    """Two frames at each step. The camera loses a third of its exposures, and the real framer pairs them."""
    rng, framer, places = np.random.default_rng(1), Framer(), []
    with RunWriter.create(tmp_path / "run", Calibrations(), simulated=True, streams=STREAMS) as writer:
        growing = Stacks(run := flimfuse.open_run(writer.path))
        for number, (t, p, c, z) in enumerate(np.ndindex(2, 3, 2, 2)):
            about = {
                "step": {"t": t, "p": p, "c": c, "z": z},
                "position": "abc"[p],
                "stage_um": (0, 0, z / 2),
            }
            records = [Burst(number=number, interval_s=0.1, pair_by="counter", triggers=2, **about)]
            for turn in range(2):
                kept = rng.random() > 1 / 3 and (t, p) != (0, 1)
                places += [Place(p, z, 2 * t + turn, c)] * kept
                about = {"index": 2 * number + turn, "burst": number, "counter": turn, "time_s": turn / 10}
                records += [Exposure(detector=name, **about) for name in ("spad", "camera")[: 1 + kept]]
            for record in (*records, BurstEnd(triggers=2)):
                writer.commit(record, *framer.feed(record))
            run.refresh()
            growing.take_in()
    for stacks in (growing, Stacks(flimfuse.open_run(run.path))):
        assert [stacks.place_of(frame.index) for frame in run.frames] == places
        assert [stacks.frame_at(place) for place in places] == list(range(len(places)))
        assert (stacks.sizes, stacks.frame_at(Place(1, 0, 0))) == (Place(3, 2, 4, 2), None)
        assert (stacks.positions, stacks.channels) == (["a", "b", "c"], ["0", "1"])
        assert stacks.caption(len(places) - 1) == "c, channel 1, z 1 (0.5 µm)"
