import json
import os
import shutil

import numpy as np
import pytest
import yaozarrs
import zarr
from rigs import rig_settings, until

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.acquisition.recorder import Recorder
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.plan import Plan
from flimfuse.core.recipe import Recipe
from flimfuse.registration.homography import aligned
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.run.records import Burst, Ended, Event, Stream
from flimfuse.storage.run.writer import RunWriter

STREAMS = {
    "camera": Stream(shape=(8, 12), dtype="uint16"),
    "spad": Stream(shape=(4, 6, 5), dtype="uint16", bin_width_ns=0.5, period_ns=12.5),
}
GRID = aligned((8, 12), "square", (4, 6))


def raw(i):
    """Frame 0 is dark."""
    return {
        name: i * np.arange(np.prod(s.shape), dtype=np.uint16).reshape(s.shape) for name, s in STREAMS.items()
    }


def shot(i):
    return {name: [data] for name, data in raw(i).items()}


def outcome(value):
    return Outcome(
        dict.fromkeys(Recipe().outputs, np.full((8, 12), value, np.float32)), {"a": 1.0, "b": np.nan}
    )


@pytest.fixture
def path(tmp_path):
    with RunWriter.create(tmp_path / "a.ome.zarr", Calibrations(), simulated=True, streams=STREAMS) as writer:
        writer.begin_results(Recipe(), (GRID,))
        for i in range(3):
            writer.add_frame(shot(i), time_s=i / 10)
        writer.commit(Ended())
        for i in (2, 0):
            writer.commit_result(i, outcome(i))
    return writer.path


def test_flimfuse_plain_zarr_and_a_validator_all_read_it(path):
    run, group = flimfuse.open_run(path), zarr.open(path, mode="r")
    assert [frame.processed for frame in run] == [True, False, True]
    assert (run[-1].time_s, run[2].quality, run[2].lifetime[0, 0]) == (0.2, {"a": 1.0}, 2)
    assert np.isnan(run[1].lifetime).all()
    np.testing.assert_array_equal(run[2].cube.counts, raw(2)["spad"])
    np.testing.assert_array_equal(group["spad/0"][2], np.moveaxis(raw(2)["spad"], 2, 0))
    np.testing.assert_array_equal(group["lifetime/0"][:, 0, 0], [0, np.nan, 2])
    assert group["camera/0"].shape == (3, 8, 12)
    axes = group["spad"].attrs["ome"]["multiscales"][0]["axes"]
    assert [(axis["name"], axis["type"]) for axis in axes][:2] == [("t", "time"), ("h", "microtime")]
    for name in ("", "camera", "spad", "intensity", "lifetime", "lifetime_std"):
        yaozarrs.validate_zarr_store(path / name)


def flip_a_bit(file, place):
    data = bytearray(file.read_bytes())
    data[place] ^= 4
    file.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: flip_a_bit(path / "camera/0/c.1.0.0", 20),
        lambda path: flip_a_bit(path / "spad/0/c.2.0.0.0", -9),
        lambda path: flip_a_bit(path / "lifetime_std/0/c.2.0.0", 17),
        lambda path: (path / "camera/0/c.0.0.0").unlink(),
        lambda path: flip_a_bit(path / "records/journal.jsonl", -30),
    ],
)
def test_verify_finds_a_flipped_bit_and_a_lost_dark_frame(path, damage):
    assert flimfuse.verify_run(path).corrupt == 0
    damage(path)
    verdict = flimfuse.verify_run(path)
    assert (verdict.corrupt, verdict.acquired) == (1, 3)
    assert verdict.problems[0].endswith(("is damaged.", "is missing."))


def test_a_frame_whose_record_is_damaged_keeps_its_place(path):
    journal = path / "records/journal.jsonl"
    flip_a_bit(journal, journal.read_bytes().index(b'"kind":"frame","index":1') + 3)
    assert [frame.record.index for frame in flimfuse.open_run(path)] == [0, 2]
    run = flimfuse.open_run(path)
    assert run[2].lifetime[0, 0] == run[-1].lifetime[0, 0] == run[1:][0].lifetime[0, 0] == 2
    with pytest.raises(FlimfuseError, match="no frame 1: its record is damaged"):
        run[1]
    assert flimfuse.verify_run(path).corrupt == 1


def test_a_record_cut_short_was_never_committed(path):
    journal = path / "records/journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-7])
    assert (flimfuse.verify_run(path).processed, flimfuse.verify_run(path).corrupt) == (1, 0)
    with RunWriter(path) as writer:
        writer.commit_result(0, outcome(5))
    assert (flimfuse.verify_run(path).processed, flimfuse.verify_run(path).corrupt) == (2, 0)


@pytest.mark.parametrize("interrupted", [False, True])
def test_new_results_keep_the_earlier_ones(path, interrupted):
    with RunWriter(path) as writer:
        writer.begin_results(Recipe(preset="best"), (GRID,))
    if interrupted:  # as a crash between two moves leaves it
        for name in Recipe().outputs:
            shutil.rmtree(path / name)
        (path / "earlier/0-live/lifetime").rename(path / "lifetime")
        assert flimfuse.open_run(path, "0-live")[2].lifetime[0, 0] == 2
    with RunWriter(path) as writer:
        writer.commit_result(2, outcome(7))
    assert flimfuse.open_run(path)[2].lifetime[0, 0] == 7
    assert flimfuse.open_run(path, "0-live")[2].lifetime[0, 0] == 2
    assert not flimfuse.open_run(path)[0].processed


def test_a_reader_follows_a_growing_run(tmp_path):
    with RunWriter.create(tmp_path / "a", Calibrations(), simulated=True, streams=STREAMS) as writer:
        writer.add_frame(shot(1))
        run = flimfuse.open_run(writer.path)
        assert run[0].camera[0, 1] == 1
        for i in range(2, 71):
            writer.add_frame(shot(i))
        run.refresh()
        assert (len(run), run[69].camera[0, 1]) == (70, 70)


def test_a_run_has_one_writer_and_is_never_overwritten(path):
    with RunWriter(path), pytest.raises(FlimfuseError, match="is being written"):
        RunWriter(path)
    with pytest.raises(FlimfuseError, match="already exists"):
        RunWriter.create(path, Calibrations(), simulated=True, streams=STREAMS)
    with RunWriter(path) as writer, pytest.raises(FlimfuseError, match="announced uint16"):
        writer.write_exposure("spad", raw(1)["spad"].astype(np.uint32))


def test_events_names_and_pooled_frames_read_back(path):
    pooled = (0, 2, 3, 4, 9, 10)
    with RunWriter(path) as writer:
        writer.add_frame(shot(3), channel="GFP", position="B2 µ")
        writer.commit(mark := Event(what="mark", time_s=0.25, text="drug\nadded"))
        writer.commit_result(3, outcome(3), key_frame=0, pooled=pooled)
    run = flimfuse.open_run(path)
    assert (run.events, run[3].channel, run[3].position, run[0].channel) == ([mark], "GFP", "B2 µ", None)
    result = run.outcome(run.frames[3], run.results)
    assert (result.key_frame, result.pooled) == (0, pooled)
    assert b'"pooled":[[0,0],[2,4],[9,10]]' in (path / "records/journal.jsonl").read_bytes()


def test_sums_stay_with_their_set_and_may_lack_a_shot(path):
    sums = np.arange(8 * 6 * 3, dtype=np.float32).reshape(8, 6, 3)
    with RunWriter(path) as writer:
        writer.commit(Burst(number=0, interval_s=1, pair_by="counter", shots=2))
        writer.begin_results(Recipe(seed=1), (GRID,))
        for frame, part in enumerate((sums[:4], sums)):
            writer.commit_result(frame, Outcome(outcome(1).images, sums=part))
        writer.begin_results(Recipe(seed=2), (GRID,))
    run = flimfuse.open_run(path, "1-live")
    np.testing.assert_array_equal(run[0].sums, sums[:4])
    np.testing.assert_array_equal(run[1].sums, sums)
    assert run[2].sums is flimfuse.open_run(path, "0-live")[0].sums is None
    assert zarr.open(path / "earlier/1-live/sums/0").shape == (3, 3, 8, 6)
    (path / "earlier/1-live/sums/0/c.1.0.0.0").unlink()
    assert flimfuse.verify_run(path).corrupt == 1


@pytest.mark.skipif(os.name != "posix", reason="Windows refuses to rename a folder that is in use")
@pytest.mark.parametrize("replaced", [False, True])
def test_a_run_that_is_renamed_while_it_is_recorded_fails_whole(tmp_path, replaced):
    path, moved = tmp_path / "run", tmp_path / "moved"
    with open_rig(rig_settings(tmp_path, simulation__pool=2)) as rig:
        recorder = Recorder(rig, Plan(), path)
        with recorder.writer:
            recorder.start()
            until(lambda: recorder.stored >= 2)
            path.rename(moved)
            if replaced:
                RunWriter.create(path, Calibrations(), simulated=True, streams=STREAMS).close()
            recorder.join()
    verdict = flimfuse.verify_run(moved)
    assert "was renamed" in verdict.error
    assert verdict.error == recorder.error
    assert (verdict.corrupt, verdict.stored) == (0, recorder.stored)
    assert not list(path.rglob("c.*"))
    assert path.exists() == replaced


def test_a_name_that_is_too_long_is_called_that(tmp_path):
    long = tmp_path / ("a" * 300)
    for attempt in (
        lambda: RunWriter.create(long, Calibrations(), simulated=True, streams=STREAMS),
        lambda: flimfuse.open_run(long),
        lambda: flimfuse.read_image(long.with_suffix(".tif")),
    ):
        with pytest.raises(FlimfuseError, match="name too long"):
            attempt()


def test_a_newer_format_and_other_folders_are_refused(path):
    group = json.loads((path / "zarr.json").read_text())
    group["attributes"]["flimfuse"]["format"] += 1
    (path / "zarr.json").write_text(json.dumps(group))
    for target, words in (
        (path, "has format 4"),
        (path / "camera", "not a flimfuse run"),
        (path / "x", "not exist"),
    ):
        with pytest.raises(FlimfuseError, match=words):
            flimfuse.open_run(target)
