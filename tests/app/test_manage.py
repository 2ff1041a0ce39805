import json
import re
import shutil

import numpy as np
import pytest
import yaozarrs
import zarr
from rigs import rig_settings, serving
from small_runs import STREAMS, kept_run, small_run
from typer.testing import CliRunner

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.cli import app
from flimfuse.core.job import Calibrations
from flimfuse.processing.analysis.regions import drawn_regions
from flimfuse.rig.doctor import examine
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.run.records import Event
from flimfuse.storage.run.space import free_gb
from flimfuse.storage.run.writer import RunWriter
from flimfuse.viewer.description import describe
from flimfuse.viewer.layers import Look, draw
from flimfuse.viewer.regions import Edit, edit_regions
from flimfuse.viewer.shown import Shown

REGIONS = {"regions": [{"name": "µ", "corners": [[1, 1], [1, 9], [9, 9]]}]}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    run = small_run(tmp_path_factory.mktemp("manage") / "a.ome.zarr", frames=5)
    with RunWriter(run.path) as writer:
        writer.commit(*(Event(what="mark", time_s=t, text=f"at {t}") for t in (0.05, 0.25, 0.45)))
    (run.path / "regions.json").write_text(json.dumps(REGIONS))
    return run.path


@pytest.fixture
def run(whole, tmp_path):
    return flimfuse.open_run(shutil.copytree(whole, tmp_path / whole.name))


def command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def raw_files(path):
    return {file: file.read_bytes() for name in STREAMS for file in (path / name).rglob("c.*")}


def assert_same(frames, others):
    for one, other in zip(frames, others, strict=True):
        assert (one.time_s, one.quality) == (other.time_s, other.quality)
        for name in ("camera", "intensity", "lifetime", "lifetime_std", "sums"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
        for cube, same in zip(one.cubes, other.cubes, strict=True):
            np.testing.assert_array_equal(cube.counts, same.counts)


def test_runs_are_listed_with_their_state(run, tmp_path):
    kept_run(tmp_path / "old", 2)
    flimfuse.pack_run(run.path, tmp_path / "a.zip")
    RunWriter.create(tmp_path / "killed", Calibrations(), simulated=True, streams=STREAMS).close()
    shutil.rmtree(shutil.copytree(run.path, tmp_path / "broken") / "records")
    (tmp_path / "notes.zip").write_text("not a run")
    (tmp_path / "other").mkdir()
    with RunWriter.create(tmp_path / "live", Calibrations(), simulated=True, streams=STREAMS):
        found = {summary.path.name: summary for summary in flimfuse.list_runs(tmp_path)}
    assert {name: summary.state.split(":")[0] for name, summary in found.items()} == {
        "a.ome.zarr": "finished",
        "a.zip": "finished",
        "old": "finished",
        "killed": "killed",
        "live": "recording",
        "broken": "unreadable",
    }
    summary = found["a.ome.zarr"]
    assert (summary.frames, summary.length_s, summary.results) == (5, 0.4, ("0-live", "1-live"))
    assert summary.size_mb == sum(f.stat().st_size for f in run.path.rglob("*") if f.is_file()) / 1e6
    assert re.search(r"a\.ome\.zarr .* 5 +0\.4 s .* finished +at 0\.05; at 0\.25", command("runs", tmp_path))
    assert len(json.loads(command("runs", tmp_path, "--json"))) == 6


def test_a_range_of_frames_is_a_run_of_its_own(run, tmp_path):
    command("copy", run.path, "--first", 2, "--last", 3, "--out", tmp_path / "part")
    part = flimfuse.open_run(tmp_path / "part")
    assert_same(part, run[2:4])
    assert ([event.text for event in part.events], drawn_regions(part.path)[0].name) == (["at 0.25"], "µ")
    verdict = flimfuse.verify_run(part.path)
    assert (verdict.stored, verdict.corrupt, verdict.finished) == (2, 0, True)
    yaozarrs.validate_zarr_store(part.path)
    np.testing.assert_array_equal(zarr.open(part.path / "lifetime/0")[:], [f.lifetime for f in run[2:4]])
    redone = flimfuse.process_run(part.path, "live", method="mle")
    assert [np.median(frame.lifetime) for frame in redone] == pytest.approx([2.5, 2.75], abs=0.08)


def test_a_double_scan_of_format_1_is_copied_with_its_losses(tmp_path):
    old = kept_run(tmp_path / "old", 1)
    copied = flimfuse.copy_frames(old.path, tmp_path / "new", results="0-live")
    assert_same(copied, flimfuse.open_run(old.path, "0-live"))
    verdict = flimfuse.verify_run(copied.path)
    assert (verdict.stored, verdict.dropped, verdict.corrupt) == (2, 1, 0)


def test_a_copy_that_cannot_be_whole_leaves_nothing(run, tmp_path):
    (run.path / "spad/0/c.3.0.0.0").unlink()
    (run.path / "lifetime/0/c.1.0.0").unlink()
    for out, first, last, words in [
        ("part", 3, 2, "no frames from 3 to 2"),
        ("part", 0, 5, "no frame 5"),
        ("part", 2, None, r"c\.3\.0\.0\.0 is missing"),
        ("a.ome.zarr", 0, 1, "already exists"),
        ("a.ome.zarr/part", 0, 1, "inside"),
    ]:
        with pytest.raises(FlimfuseError, match=words):
            flimfuse.copy_frames(run.path, tmp_path / out, first, last)
    assert list(tmp_path.iterdir()) == [run.path]
    assert [f.processed for f in flimfuse.copy_frames(run.path, tmp_path / "part", 0, 1)] == [True, False]


def test_removed_results_are_gone_and_can_be_made_again(run, whole):
    raw = raw_files(run.path)
    (run.path / "earlier/0-live/lifetime/0/c.1.0.0").unlink()
    assert "Freed" in command("tidy", run.path, "--earlier")
    assert not list(run.path.glob("earlier/*-*"))
    assert_same(flimfuse.open_run(run.path), flimfuse.open_run(whole))
    with pytest.raises(FlimfuseError, match="no results named '0-live'"):
        flimfuse.open_run(run.path, "0-live")
    assert flimfuse.remove_results(run.path, "1-live") > 0
    verdict = flimfuse.verify_run(run.path)
    assert (verdict.processed, verdict.problems, list(run.path.glob("lifetime/*/c.*"))) == (0, (), [])
    assert_same(flimfuse.process_run(run.path), flimfuse.open_run(whole))
    assert flimfuse.process_run(run.path, method="com").results.name == "2-live"
    assert (raw_files(run.path), flimfuse.verify_run(run.path).problems) == (raw, ())


def test_nothing_is_removed_by_mistake_or_beside_damage(run):
    (run.path / "camera/0/c.4.0.0").unlink()
    for names, words in [
        ((), "Name the results"),
        (("camera",), "no results named"),
        (("1-live",), "damaged"),
    ]:
        with pytest.raises(FlimfuseError, match=words):
            flimfuse.remove_results(run.path, *names)
    assert np.isfinite(flimfuse.open_run(run.path)[4].lifetime).all()


@pytest.mark.parametrize("format", [2, 3])
def test_a_packed_run_opens_views_and_exports_as_it_is(run, tmp_path, format):
    run = run if format == 3 else kept_run(tmp_path / "old", 2)
    assert "verified" in command("pack", run.path)
    file = run.path.with_name(f"{run.path.name}.zip")
    for name in (None, "0-live"):
        assert_same(flimfuse.open_run(file, name), flimfuse.open_run(run.path, name))
    with zarr.storage.ZipStore(file) as store:
        np.testing.assert_array_equal(zarr.open(store, mode="r")["lifetime/0"][2], run[2].lifetime)
    for source, name in ((run.path, "folder.csv"), (file, "packed.csv"), (file, "a.tif"), (file, "a.html")):
        flimfuse.export_run(source, tmp_path / name)
    assert (tmp_path / "packed.csv").read_bytes() == (tmp_path / "folder.csv").read_bytes()
    packed, folder = Shown(file), Shown(run.path)
    packed.refresh()
    assert describe(packed)["name"] == file.name
    np.testing.assert_array_equal(draw(packed, 1, Look()).pixels, draw(folder, 1, Look()).pixels)
    assert_same(flimfuse.copy_frames(file, tmp_path / "part", 1), run[1:])
    for change in (flimfuse.process_run, lambda _: edit_regions(packed.run, (Edit(),))):
        with pytest.raises(FlimfuseError, match="is packed"):
            change(file)


def test_damage_in_a_packed_run_is_named_and_spoils_no_more(run, tmp_path):
    with RunWriter(run.path), pytest.raises(FlimfuseError, match="being written"):
        flimfuse.pack_run(run.path, tmp_path / "a.zip")
    flimfuse.pack_run(run.path, file := tmp_path / "a.zip")
    data, chunk = file.read_bytes(), (run.path / "spad/0/c.1.0.0.0").read_bytes()
    file.write_bytes(data.replace(chunk, chunk[:-1] + b"?").replace(b"at 0.05", b"at 0.06"))
    verdict = flimfuse.verify_run(file)
    assert (verdict.stored, verdict.corrupt) == (5, 2)
    assert_same(flimfuse.open_run(file)[2:], run[2:])
    file.write_bytes(data[: len(data) // 2])
    with pytest.raises(FlimfuseError, match="cut short"):
        flimfuse.open_run(file)


def test_acquire_and_doctor_state_the_true_size(tmp_path):
    settings = rig_settings(tmp_path, simulation__pool=2)
    with open_rig(settings) as rig, serving(rig) as client:
        said = command("acquire", "--frames", 4, "--no-process", "--connect", client.address)
        status = client.status().runs[-1]
    path = flimfuse.open_run(status.path).path
    assert status.frame_mb == pytest.approx(sum(map(len, raw_files(path).values())) / 4e6)
    assert status.room_s == pytest.approx((free_gb(path) - 0.1) * 1000 / status.frame_mb / 20, rel=0.05)
    assert f"A frame takes {status.frame_mb:.2f} MB" in said
    flimfuse.process_run(path, "live")
    true_mb = sum(file.stat().st_size for file in path.glob("*/0/c.*")) / 4e6
    (room,) = (finding.text for finding in examine(settings) if finding.subject == "disk space")
    assert float(re.match(r"A frame takes ([\d.]+) MB", room)[1]) == pytest.approx(true_mb, rel=0.1)
