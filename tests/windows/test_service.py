"""A daemon and its workers as Windows processes."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from rigs import child, daemon_process, demo_camera, latest, recorded, rig_file, until, worker_process

import flimfuse
from flimfuse.acquisition.client import Client
from flimfuse.rig.children import BOUND, RIG_OPEN
from flimfuse.storage.run.writer import RunWriter

GENTLE = {"acquisition__fps": 5, "simulation__pool": 2}


def in_a_console_of_its_own(scene, config):
    """What a scene of ``console_scenes.py`` printed, on both of its streams."""
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("console_scenes.py"), scene, config],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        creationflags=subprocess.CREATE_NO_WINDOW,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, done.stderr


def test_keys_admit_a_listed_worker_and_client_and_nobody_else(command, tmp_path):
    command("keys", keys := tmp_path / "keys", "worker", "struck-off")
    (keys / "daemon" / "allowed" / "struck-off.key").unlink()
    config = rig_file(tmp_path, daemon__keys=keys / "daemon", **GENTLE)
    with child(tmp_path / "daemon.log", "daemon", "--config", config, "--no-viewer") as daemon:
        client = Client(daemon.wait_for(BOUND), keys / "daemon")
        daemon.wait_for(RIG_OPEN)
        for unknown in (keys / "struck-off", None):
            with pytest.raises(flimfuse.FlimfuseError, match="answer"):
                Client(client.address, unknown, timeout_s=3).status()
        with worker_process(client, tmp_path, "worker", "--keys", keys / "worker"):
            run = client.wait(client.acquire(3))
        assert (run.stored, run.dropped, run.processed) == (3, 0, 3)
        client.shutdown()
        assert daemon.process.wait(60) == 0


def test_a_killed_daemon_frees_its_run_and_loses_no_committed_frame(command, tmp_path):
    with daemon_process(rig_file(tmp_path, **GENTLE)) as (client, daemon):
        path = client.acquire().path
        with pytest.raises(flimfuse.FlimfuseError, match="is being written"):
            RunWriter(path)
        until(lambda: latest(client).stored >= 3)
        stored = latest(client).stored
        daemon.kill()
        daemon.wait()
    assert not flimfuse.verify_run(path).finished
    command("process", path)
    verdict = json.loads(command("verify", path, "--json"))
    assert verdict["processed"] == verdict["stored"] >= stored
    assert (verdict["finished"], verdict["corrupt"]) == (True, 0)
    assert "died" in verdict["error"]
    assert all(1 < np.nanmedian(frame.lifetime) < 4 for frame in flimfuse.open_run(path))


def test_a_child_is_the_interpreter_itself_and_a_port_in_use_is_named(command, tmp_path):
    with daemon_process(config := rig_file(tmp_path)) as (client, daemon):
        assert psutil.Process(daemon.pid).memory_info().rss > 50e6, "only its launcher is known"
        refusal = command("daemon", "--config", config, "--address", client.address, status=1)
        assert "Stop the other daemon" in refusal
        assert "Unknown error" not in refusal
    (tmp_path / "daemon.log").unlink()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Unknown error" not in command("view", "--port", taken.getsockname()[1], status=1)


def test_micro_managers_camera_is_paired_by_a_clock_finer_than_the_systems_tick(tmp_path):
    assert time.get_clock_info("perf_counter").resolution < 1e-5
    run = recorded(tmp_path, {"frames": 10}, acquisition__fps=5, **demo_camera())
    assert (len(run), run.dropped) == (10, [])
    for taken in run.exposures.values():  # the coarse clock counts whole milliseconds
        steps_ms = 1000 * np.diff([exposure.arrival_s for exposure in taken])
        assert np.median(abs(steps_ms - steps_ms.round())) > 0.01


def test_ctrl_c_reaches_the_parent_alone_and_children_end_with_it(tmp_path):
    said, _ = in_a_console_of_its_own("interrupt", rig_file(tmp_path, **GENTLE))
    seen = json.loads(said)
    assert (seen["interrupted"], seen["state"], seen["workers"]) == (True, "recording", 1)
    until(lambda: not any(map(psutil.pid_exists, seen["children"])))
    verdict = flimfuse.verify_run(seen["path"])
    assert (verdict.finished, verdict.error) == (True, None)
    assert "The shutter is closed." in (tmp_path / "daemon.log").read_text("utf-8")


def test_closing_the_daemons_window_ends_its_run_and_closes_the_shutter(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    path, log = in_a_console_of_its_own("close", rig_file(tmp_path, daemon__address=address, **GENTLE))
    assert "The shutter is closed." in log
    verdict = flimfuse.verify_run(path.strip())
    assert (verdict.finished, verdict.error) == (True, None)
