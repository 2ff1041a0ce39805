"""The demo, and all that is then done to its run, in a folder whose name no one code page can spell."""

import csv
import json
import re
import shutil
import threading
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from rigs import child
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.rig.children import VIEWER_AT
from flimfuse.storage import disk

FRAMES = 6


@pytest.fixture(scope="module")
def demo(command, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("demo") / "5 µM τ 細胞").mkdir()
    path = folder / "demo.ome.zarr"
    return path, command("demo", "--frames", FRAMES, "--no-viewer", "--out", path)


@pytest.fixture
def path(demo):
    """The demo's run, to change."""
    copy = demo[0].with_name(f"{len(list(demo[0].parent.iterdir()))}.ome.zarr")
    return shutil.copytree(demo[0], copy)


def lifetimes(path, results=None):
    return np.stack([frame.lifetime for frame in flimfuse.open_run(path, results)])


def ask(address, route, **question):
    request = urllib.request.Request(
        f"{address}api/{route}", json.dumps(question).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return answer.read()


@contextmanager
def held(file, seconds=1.0):
    """As a virus scanner or another reader holds it."""
    with file.open("rb") as reading:
        letting_go = threading.Timer(seconds, reading.close)
        letting_go.start()
        with pytest.raises(PermissionError):
            file.unlink()
        yield
        letting_go.join()


def test_the_demo_beats_interpolation_and_plain_zarr_reads_it(demo):
    path, said = demo
    assert f"{FRAMES} stored, 0 dropped, {FRAMES} processed" in said
    ours, bilinear = map(float, re.search(r"flimfuse ([\d.]+) ns, bilinear ([\d.]+) ns", said).groups())
    assert ours < 0.8 * bilinear
    assert path.with_name("demo.png").read_bytes().startswith(b"\x89PNG")
    np.testing.assert_array_equal(zarr.open(path, mode="r")["lifetime/0"][:].squeeze(), lifetimes(path))


def test_a_run_is_redone_and_tidied_while_the_viewer_plays_it(command, path, tmp_path):
    def picture(frame):
        return ask(address, route, frame=frame, lossless=True)

    def play():
        shown = 0
        while not done.is_set():
            ask(address, "state")
            shown += picture(shown % FRAMES).startswith(b"\x89PNG")
            done.wait(0.2)
        return shown

    live, done = lifetimes(path), threading.Event()
    with child(tmp_path / "viewer.log", "view", path, "--no-browser") as viewer, ThreadPoolExecutor() as pool:
        address = viewer.wait_for(VIEWER_AT)
        route = "picture?run=" + urllib.parse.quote(json.loads(ask(address, "state"))["run"]["key"])
        before, playing = picture(0), pool.submit(play)
        try:
            assert f"all {FRAMES} frames have results (1-best)" in command("process", path)
            np.testing.assert_array_equal(lifetimes(path, "0-live"), live)
            command("tidy", path, "--earlier")
        finally:
            done.set()
        assert playing.result() > FRAMES
        assert json.loads(ask(address, "state"))["run"]["results"] == "1-best"
        assert picture(0) != before
    assert not (path / "earlier" / "0-live").exists()
    assert 0 < np.nanmedian(abs(lifetimes(path) - live)) < 0.2
    verdict = flimfuse.verify_run(path)
    assert (verdict.processed, verdict.problems) == (FRAMES, ())


def test_a_file_that_another_program_holds_is_replaced_and_removed_once_it_lets_go(tmp_path):
    (folder := tmp_path / "images").mkdir()
    (file := folder / "zarr.json").write_bytes(b"old")
    with held(file):
        disk.write_file(file, b"new")
    assert [each.read_bytes() for each in folder.iterdir()] == [b"new"]
    with held(file):
        disk.remove_tree(folder)
    assert not folder.exists()


def test_a_packed_run_is_listed_and_copied_from(command, path):
    packed, part = path.with_name(f"{path.name}.zip"), path.with_name("part.ome.zarr")
    assert f"verified its {FRAMES} frames" in command("pack", path)
    command("copy", packed, "--first", 2, "--last", 3, "--out", part)
    np.testing.assert_array_equal(lifetimes(part), lifetimes(path)[2:4])
    listed = json.loads(command("runs", path.parent, "--json"))
    assert {run["state"] for run in listed if run["path"] in (str(packed), str(part))} == {"finished"}


def test_every_export_reads_back(demo, tmp_path):
    (folder := tmp_path / demo[0].parent.name).mkdir()
    names = ["a.avi", "a.csv", "a.html", "a.mp4", "a.ome.tif", "a.phasor.tif", "a.png"]
    for name in names:
        flimfuse.export_run(demo[0], folder / name)
    folder = folder.rename(tmp_path / "plain")  # which also shows that no file was left open
    assert sorted(file.name for file in folder.iterdir()) == names
    planes, last = tifffile.imread(folder / "a.ome.tif"), lifetimes(demo[0])[-1]
    assert any(np.array_equal(plane, last, equal_nan=True) for plane in planes.reshape(-1, *last.shape))
    for movie in ("a.avi", "a.mp4"):
        assert cv2.VideoCapture(str(folder / movie)).get(cv2.CAP_PROP_FRAME_COUNT) == FRAMES
    assert cv2.imread(str(folder / "a.png")).std() > 10
    assert "data:image/" in (folder / "a.html").read_text("utf-8")
    with (folder / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {int(row["frame"]) for row in csv.DictReader(file)} == set(range(FRAMES))


def test_files_that_were_mapped_to_make_a_run_are_let_go(demo, tmp_path):
    run = flimfuse.open_run(demo[0])
    cube = run.cube(run[0].record.shots[0])
    np.save(tmp_path / "cube.npy", cube.counts)
    tifffile.imwrite(tmp_path / "image.tif", cube.counts.sum(-1).repeat(2, 0).repeat(2, 1).astype(np.uint16))
    files = tmp_path / "image.tif", tmp_path / "cube.npy"
    timing = "--bin-width-ns", cube.bin_width_ns, "--period-ns", cube.period_ns
    here = ["upsample", *files, *timing, "--preset", "live", "--out", tmp_path / "a.ome.zarr"]
    assert CliRunner().invoke(app, list(map(str, here)), catch_exceptions=False).exit_code == 0
    made = flimfuse.open_run(tmp_path / "a.ome.zarr")
    assert np.nanmedian(made[0].lifetime) == pytest.approx(np.nanmedian(run[0].lifetime), abs=0.3)
    for file in files:
        file.unlink()
