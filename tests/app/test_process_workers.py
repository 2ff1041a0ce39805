"""A long run is processed on worker processes, with the results that one process gives."""

import shutil

import numpy as np
import psutil
import pytest
from rigs import recorded

import flimfuse
from flimfuse.runs import workers


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run without results, and a copy that this process has given them."""
    folder = tmp_path_factory.mktemp("workers")
    raw = recorded(folder, {"frames": 40, "fps": 30}, simulation__pool=4, simulation__photons=30).path
    return raw, flimfuse.process_run(shutil.copytree(raw, folder / "copy.ome.zarr"))


@pytest.fixture
def path(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_LEAST_PIXELS", 0)
    monkeypatch.setattr(workers, "THREADS", 2)
    return shutil.copytree(runs[0], tmp_path / "run.ome.zarr")


def running_workers():
    alive = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "worker" in child.cmdline()]


def assert_same(run, expected):
    for name in ("intensity", "lifetime", "lifetime_std", "sums", "quality"):
        np.testing.assert_equal(*([getattr(frame, name) for frame in each] for each in (run, expected)))


def test_workers_give_the_same_results_and_end_with_the_call(runs, path, monkeypatch):
    monkeypatch.setattr("flimfuse.processing.runtime.executors.work", None)  # so that none is made here
    assert_same(flimfuse.process_run(path), runs[1])
    assert sum("carried_frames" in frame.quality for frame in runs[1]) > 12
    assert not running_workers()


def test_the_rest_is_done_here_if_the_workers_die(runs, path):
    killed = []

    def kill_halfway(step, done):
        for child in running_workers() if done > 0.5 and not killed else ():
            killed.append(child.kill())

    assert_same(flimfuse.process_run(path, progress=kill_halfway), runs[1])
    assert killed


def test_a_damaged_frame_fails_alone(path):
    (path / "spad/0/c.20.0.0.0").write_bytes(b"damaged")
    with pytest.raises(flimfuse.FlimfuseError, match=r"1 of 40 frames failed. Frame 20: .*damaged"):
        flimfuse.process_run(path)
    assert flimfuse.verify_run(path).processed == 39
