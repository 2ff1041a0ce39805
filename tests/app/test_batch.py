"""Many runs, folders of files, and a real Dask cluster."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from rigs import recorded, until
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.processing.runtime.executors import ClusterLost, cluster
from flimfuse.simulators.scenes import make_scene


def process(*arguments):
    return CliRunner().invoke(app, ["process", *map(str, arguments)])


def journal(path):
    return (path / "records/journal.jsonl").read_bytes()


def test_a_folder_of_runs_gets_past_bad_ones_and_resumes(tmp_path):
    runs = [recorded(tmp_path, {"frames": 3}, f"day/{name}.ome.zarr").path for name in "abc"]
    (tmp_path / "day/0.ome.zarr").mkdir()
    chunk = runs[1] / "spad/0/c.1.0.0.0"
    whole = chunk.read_bytes()
    chunk.write_bytes(whole[:-9])
    done = process(tmp_path / "day", runs[0], "--preset", "live")
    assert "2 of 4 failed" in str(done.exception)
    assert "0.ome.zarr is not a flimfuse run" in done.stderr
    assert "b.ome.zarr failed: 1 of 3 frames failed" in done.stderr
    assert [flimfuse.verify_run(run).processed for run in runs] == [3, 2, 3]

    chunk.write_bytes(whole)
    before = [journal(run) for run in runs]
    assert process(*runs, "--preset", "live").exit_code == 0
    assert [journal(run).count(b"\n") - old.count(b"\n") for run, old in zip(runs, before, strict=True)] == [
        0,
        1,
        0,
    ]


def test_a_folder_of_files_is_paired_by_name(tmp_path):
    scenes = {
        name: make_scene("membranes", (64, 96), seed) for seed, name in enumerate(["a [1]", "b", "lone"])
    }
    for name, scene in scenes.items():
        np.save(tmp_path / f"{name}_cmos.npy", scene.brightness)
        if name != "lone":
            np.save(tmp_path / f"tau_{name}.npy", scene.lifetime[::4, ::4])
    options = (
        "--intensity",
        "*_cmos.npy",
        "--spad",
        "tau_*.npy",
        "--out",
        tmp_path / "out",
        "--preset",
        "live",
    )
    done = process(tmp_path, *options)
    assert "1 of 3 failed" in str(done.exception)
    assert "tau_lone.npy" in done.stderr
    for name in ("a [1]", "b"):
        alone = flimfuse.upsample(scenes[name].brightness, scenes[name].lifetime[::4, ::4], preset="live")
        np.testing.assert_allclose(
            flimfuse.open_run(tmp_path / f"out/{name}.ome.zarr")[0].lifetime, alone.lifetime, atol=1e-5
        )

    before = journal(tmp_path / "out/b.ome.zarr")
    (tmp_path / "lone_cmos.npy").unlink()
    assert process(tmp_path, *options).exit_code == 0
    assert "other files" in process(tmp_path, *options, "--spad", "*_cmos.npy").stderr
    assert "other options" in process(tmp_path, *options, "--pitch-um", 2).stderr
    assert journal(tmp_path / "out/b.ome.zarr") == before
    assert "exactly one *" in str(process(tmp_path, *options, "--spad", "tau.npy").exception)
    assert "needs --intensity" in str(process(tmp_path, "--spad", "tau_*.npy").exception)


def test_processing_with_a_rig_file_resumes_too(tmp_path):
    from flimfuse.storage.calibration_folder import keep_calibration

    run = recorded(tmp_path, {"frames": 1})
    keep_calibration(tmp_path / "calibration", "registration", run.results.registrations[0])
    keep_calibration(tmp_path / "calibration", "timing", run.calibrations(0).spad)
    for _ in range(2):
        assert "(1-live)" in process(run.path, "--preset", "live", "--rig", tmp_path / "rig.toml").stdout


@pytest.fixture
def dask_cluster(tmp_path):
    """A scheduler and two workers, as processes on loopback: its address, and the processes."""
    distributed = pytest.importorskip("distributed")
    contact = tmp_path / "scheduler.json"
    shared = (
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        contact,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    worker = "worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path
    with ExitStack() as stack:
        processes = []
        for arguments in (("scheduler", "--port", "0"), worker, worker):
            command = [sys.executable, "-P", "-m", "dask", *arguments, *shared]
            processes.append(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)
        address = json.loads(until(lambda: contact.exists() and contact.read_text()))["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes


def test_a_cluster_gives_the_same_results_and_survives_losses(tmp_path, dask_cluster):
    address, (scheduler, worker, _) = dask_cluster
    alone = recorded(tmp_path, {"frames": 12}, "alone").path
    copies = [
        shutil.copytree(alone, tmp_path / name) for name in ("one", "two", "worker lost", "cluster lost")
    ]
    flimfuse.process_run(alone, "live")
    assert process(*copies[:2], "--preset", "live", "--scheduler", address).exit_code == 0

    with cluster(address) as engine:
        flimfuse.process_run(
            copies[2], "live", engine=engine, progress=lambda _, done: done > 0.1 and worker.kill()
        )
        assert worker.wait(10) != 0
        with pytest.raises(ClusterLost, match="resumes"):
            flimfuse.process_run(
                copies[3], "live", engine=engine, progress=lambda _, done: done and scheduler.kill()
            )
    verdict = flimfuse.verify_run(copies[3])
    assert (0 < verdict.processed < 12, verdict.failed) == (True, 0)
    flimfuse.process_run(copies[3], "live")

    for copy in copies:
        for ours, theirs in zip(flimfuse.open_run(alone), flimfuse.open_run(copy), strict=True):
            assert ours.quality == theirs.quality
            np.testing.assert_array_equal(
                [ours.lifetime, ours.lifetime_std], [theirs.lifetime, theirs.lifetime_std]
            )
