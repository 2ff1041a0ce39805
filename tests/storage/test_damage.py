"""Whatever is damaged, no command harms the rest, and nothing is served under another's name."""

import os
import random
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import zarr
from rigs import recorded
from small_runs import kept_run, small_run

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.registration.homography import aligned
from flimfuse.storage.calibration_folder import keep_calibration
from flimfuse.storage.run import pyramids
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.writer import RunWriter


def deleted(data, rng):
    return None


def cut_short(data, rng):
    return data[: rng.randrange(len(data))]


def changed(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(4)]) + data[at + 1 :]


def recalibrate(path):
    """What `process --rig` does to a run."""
    with RunWriter(path) as writer:
        writer.begin_results(Recipe(), (aligned((16, 16), "square", (8, 8)),), Calibrations())


def trace_cells(path):
    with tempfile.TemporaryDirectory() as folder:
        np.save(labels := Path(folder, "labels.npy"), np.ones((16, 16), int))
        flimfuse.trace_cells(path, Path(folder, "cells.csv"), labels=labels, figures=False)


COMMANDS = [
    trace_cells,
    lambda path: flimfuse.process_run(path, "live"),
    lambda path: flimfuse.process_run(path, "live", method="com"),
    recalibrate,
    pyramids.add_pyramids,
    lambda path: flimfuse.copy_frames(path, path.with_name("copy"), 1),
    lambda path: flimfuse.pack_run(path, path.with_name("packed.zip")),
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return small_run(tmp_path_factory.mktemp("damage") / "run").path


@pytest.fixture(autouse=True)
def quick_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def path(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "run")


def readable(path):
    """The bytes of all that the run gives, by name."""
    reads = {}
    with suppress(FlimfuseError):
        run = flimfuse.open_run(path)
        for frame in run:
            number = frame.record.index
            reads["camera", number] = lambda frame=frame: frame.camera
            reads["cube", number] = lambda frame=frame: frame.cubes[0].counts
        for results in run.result_sets:
            reads["calibration", results.name] = partial(calibration_values, run, results)
            for frame in flimfuse.open_run(path, results.name):
                for name in results.outputs if frame.processed else ():
                    reads[results.name, name, frame.record.index] = partial(frame.image, name)
                if frame.processed:
                    reads[results.name, "sums", frame.record.index] = lambda frame=frame: frame.sums
    found = {}
    for name, read in reads.items():
        with suppress(FlimfuseError):
            found[name] = None if (values := read()) is None else values.tobytes()
    return found


def calibration_values(run, results):
    groups = run.calibrations(results.calibration).to_arrays().values()
    return np.concatenate([[], *(np.ravel(array) for group in groups for array in group.values())])


def files_of(path):
    return sorted(
        file.relative_to(path) for file in path.rglob("*") if file.is_file() and file.stat().st_size
    )


def survives(whole, before, path, file, damaged, rng):
    """Damage a copy's file, run every command, put the file back wherever its folder has gone, and look."""
    shutil.rmtree(path.parent, ignore_errors=True)
    shutil.copytree(whole, path)
    (path / file).unlink() if damaged is None else (path / file).write_bytes(damaged)
    folder = (path / file).parent.stat().st_ino
    if file.name != "zarr.json" or flimfuse.open_run(whole).info.format > 2:  # earlier ones have no checksum
        assert readable(path).items() <= before.items(), f"{file} misleads"
    with suppress(FlimfuseError):  # it goes ahead only where the damage does not show, and takes no more
        if "0-live" not in file.parts:
            flimfuse.remove_results(path, "0-live")
            before = {name: data for name, data in before.items() if "0-live" not in name}
    for command in rng.sample(COMMANDS, len(COMMANDS)):
        with suppress(FlimfuseError):
            command(path)
    (place,) = (place for place in (path, *path.rglob("*")) if place.stat().st_ino == folder)
    shutil.copy(whole / file, place / file.name)
    after = readable(path)
    assert not [name for name in before if after.get(name, "lost") != before[name]], f"after {file}"


@pytest.mark.parametrize("damage", [deleted, cut_short, changed])
def test_no_command_harms_a_run_with_any_one_file_damaged(whole, tmp_path, damage):
    rng, before = random.Random(12), readable(whole)
    assert len(before) == 22
    for file in files_of(whole):
        survives(whole, before, tmp_path / "trial/run", file, damage((whole / file).read_bytes(), rng), rng)


@pytest.mark.parametrize("damage", [cut_short, changed])
@pytest.mark.parametrize("format", [2, 3])
def test_no_command_harms_a_run_with_any_line_of_its_journal_damaged(whole, tmp_path, format, damage):
    whole = whole if format == 3 else kept_run(tmp_path / "kept", format).path
    rng, before, lines = random.Random(12), readable(whole), (whole / JOURNAL).read_bytes().splitlines(True)
    for n, line in enumerate(lines):
        if format == 3 or b'"result-set"' in line or n == len(lines) - 1:
            journal = b"".join([*lines[:n], damage(line, rng), *lines[n + 1 :] * (damage is changed)])
            survives(whole, before, tmp_path / "trial/run", JOURNAL, journal, rng)
            problems = flimfuse.verify_run(tmp_path / "trial/run").problems
            assert all("newer results" in text or text.startswith("Results 0-live") for text in problems)


@pytest.mark.parametrize("damage", [deleted, cut_short])
def test_verify_names_each_file_and_process_mends_what_can_be_made_again(whole, path, damage):
    rng, before = random.Random(12), readable(whole)
    files = [file for file in files_of(whole) if file != JOURNAL]
    remade = [f for f in files if f.name == "zarr.json" or f.parts[0].startswith(("life", "inten", "sums"))]
    for file in files:
        data = damage((path / file).read_bytes(), rng)
        (path / file).unlink() if data is None else (path / file).write_bytes(data)
        verdict = flimfuse.verify_run(path)
        assert verdict.corrupt == 1, file
        assert str(path / file) in verdict.problems[0]
        assert len(readable(path)) >= len(before) - (0 if file.name == "zarr.json" else 2)
        if file not in remade:
            shutil.copy(whole / file, path / file)
            continue
        flimfuse.process_run(path, "live")
        assert (path / file).read_bytes() == (whole / file).read_bytes(), file
    assert files_of(path) == files_of(whole)


def test_a_changed_digit_in_the_metadata_is_found_and_mended(path):
    for file, right, wrong in [("zarr.json", "12.5", "12.4"), ("spad/zarr.json", "0.390625", "0.290625")]:
        text = (path / file).read_text()
        (path / file).write_text(text.replace(right, wrong))
        assert flimfuse.open_run(path)[0].cube.period_ns == 12.5
        assert flimfuse.verify_run(path).corrupt == 1
        flimfuse.process_run(path, "live")
        assert (path / file).read_text() == text


def test_attributes_that_another_program_adds_are_kept(path):
    zarr.open_group(path / "lifetime").attrs["note"] = "mine"
    assert flimfuse.verify_run(path).corrupt == 0
    flimfuse.process_run(path, "live", method="com")
    assert zarr.open_group(path / "earlier/1-live/lifetime").attrs["note"] == "mine"


def test_lost_earlier_results_are_named_and_the_current_ones_kept(path):
    before = readable(path)
    shutil.rmtree(path / "earlier")
    flimfuse.process_run(path, "live")
    with pytest.raises(FlimfuseError, match=r"0-live.* is missing"):
        flimfuse.open_run(path, "0-live")[0].lifetime  # noqa: B018
    assert readable(path) == {k: v for k, v in before.items() if k[0] != "0-live" or v is None}
    assert "0-live" in flimfuse.verify_run(path).problems[0]


def test_a_journal_copied_in_text_mode_is_whole(path):
    before = readable(path)
    (path / JOURNAL).write_bytes((path / JOURNAL).read_bytes().replace(b"\n", b"\r\n"))
    assert (readable(path), flimfuse.verify_run(path).corrupt) == (before, 0)
    assert flimfuse.process_run(path, "live", method="com").results.name == "2-live"


def test_a_journal_cut_short_is_noticed_and_trims_no_array(path):
    lines = (path / JOURNAL).read_bytes().splitlines(True)
    (path / JOURNAL).write_bytes(b"".join(lines[:6]))
    problems = " ".join(flimfuse.verify_run(path).problems)
    assert "1 frames have results but no records" in problems
    assert "newer results than the journal lists" in problems
    flimfuse.process_run(path, "live")
    assert [zarr.open(path / name).shape[0] for name in ("spad/0", "earlier/1-live/lifetime/0")] == [2, 2]


def test_process_mends_a_lost_result_before_it_redoes_a_run(path):
    (path / "lifetime/0/c.1.0.0").unlink()
    assert flimfuse.process_run(path).results.name == "1-live"
    assert flimfuse.verify_run(path).corrupt == 0


@pytest.mark.parametrize("record", [b'"frame","index":1', b'"spad","index":1'])
def test_a_frames_record_is_made_again_from_its_exposures(tmp_path, record):
    before = kept_run(tmp_path, 2).frames
    (tmp_path / JOURNAL).write_bytes((tmp_path / JOURNAL).read_bytes().replace(record, record.upper()))
    assert flimfuse.process_run(tmp_path, "live").frames == before


def test_a_rigs_calibrations_stand_in_for_damaged_ones(tmp_path):
    run = recorded(tmp_path, {"frames": 1})
    keep_calibration(tmp_path / "calibration", "timing", run.calibrations(0).spad)
    keep_calibration(tmp_path / "calibration", "registration", run.results.registrations[0])
    next(run.path.glob("calibration/0/spad/*/c.*")).unlink()
    assert flimfuse.process_run(run.path, "live", rig=tmp_path / "rig.toml")[0].processed


def test_a_result_whose_record_is_lost_keeps_its_files(path):
    """Another release or processor would make it a little differently."""
    before, journal = readable(path), (path / JOURNAL).read_bytes()
    (path / JOURNAL).write_bytes(journal[:-5])
    with RunWriter(path) as writer:
        (frame,) = writer.unfinished()
        writer.commit_result(frame.index, Outcome(dict.fromkeys(Recipe().outputs, np.ones((16, 16)))))
    (path / JOURNAL).write_bytes(journal)
    assert readable(path) == before
