import json
import re
import signal
import subprocess
import sys

import cv2
import numpy as np
import psutil
import pytest
import yaozarrs
import zarr
from rigs import flimfuse_command, posix_only, until

import flimfuse


def started_demo(folder, *options):
    """The demo, once its daemon and worker are both running."""
    command = [sys.executable, "-m", "flimfuse", "demo", "--out", "my run.ome.zarr", "--no-viewer", *options]
    demo = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    until(lambda: any((folder / "my run.ome.zarr/lifetime/0").glob("c.*")) or demo.poll() is not None, 280)
    children = psutil.Process(demo.pid).children(recursive=True)
    assert {"daemon", "worker"} <= {word for child in children for word in child.cmdline()}
    return demo, children


def gone(processes):
    return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)


def test_the_demo_stores_a_valid_run_beats_bilinear_and_leaves_nothing_behind(tmp_path):
    demo, children = started_demo(tmp_path, "--scene", "membranes")
    output, errors = demo.communicate()
    assert demo.returncode == 0, errors
    assert gone(children)
    ours, bilinear = map(float, re.search(r"flimfuse ([\d.]+) ns, bilinear ([\d.]+) ns", output).groups())
    assert ours < 0.6 * bilinear
    path = tmp_path / "my run.ome.zarr"
    yaozarrs.validate_zarr_store(path)
    lifetime = zarr.open(path, mode="r")["lifetime/0"][:]
    assert lifetime.shape == (20, 192, 256)
    assert np.isfinite(lifetime).all()
    assert flimfuse.open_run(path).info.simulated
    assert cv2.imread(str(tmp_path / "my run.png")).std() > 30
    report = json.loads(flimfuse_command("verify", path, "--json").stdout)
    assert [report[name] for name in ("acquired", "stored", "dropped", "processed", "failed", "corrupt")] == [
        20,
        20,
        0,
        20,
        0,
        0,
    ]
    assert "already exists" in flimfuse_command("demo", "--out", path, status=1).stderr


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_demo_takes_its_processes_along_and_keeps_its_frames(tmp_path, name):
    demo, children = started_demo(tmp_path, "--frames", "1000", "--pool", "2", "--double-scan")
    demo.send_signal(getattr(signal, name))
    assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode != 0
    until(lambda: gone(children), 20)
    verdict = flimfuse.verify_run(tmp_path / "my run.ome.zarr")
    assert (verdict.finished, verdict.corrupt) == (True, 0)
    assert verdict.stored > 0


@pytest.mark.parametrize(
    ("options", "words"), [(["--size", "huge"], "'small' or 'full'"), (["--scene", "x"], "no scene 'x'")]
)
def test_a_wrong_option_gets_one_message(tmp_path, options, words):
    assert words in flimfuse_command("demo", *options, cwd=tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())
