"""Rig files, and the service as threads and as real processes."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

import flimfuse
from flimfuse.acquisition.client import Client
from flimfuse.acquisition.daemon import Daemon
from flimfuse.acquisition.recorder import record
from flimfuse.core.children import Child
from flimfuse.core.plan import Plan
from flimfuse.core.settings import load_settings
from flimfuse.core.sockets import listening
from flimfuse.processing.pipeline import check_recipe
from flimfuse.rig.children import BOUND, RIG_OPEN
from flimfuse.rig.wiring import open_rig

SIMULATED = {
    "laser.rate_mhz": 80.0,
    "acquisition.fps": 20.0,
    "acquisition.settle_ms": 0.0,
    "camera.driver": "simulated",
    "spad.driver": "simulated",
    "spad.layout": "flimera",
    "simulation.readout_hz": 100_000,
    "daemon.address": "tcp://127.0.0.1:*",
    "daemon.reserve_gb": 0.1,
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def rig_file(folder, **changes):
    """A simulated rig's file. Keywords are settings, with __ for the dots."""
    values = SIMULATED | {name.replace("__", "."): value for name, value in changes.items()}
    path = folder / "rig.toml"
    path.write_text("".join(f"{name} = {json.dumps(value, default=str)}\n" for name, value in values.items()))
    return path


def rig_settings(folder, **changes):
    return load_settings(rig_file(folder, **changes))


def replaying(images):
    """The settings that replay these images, each beside ``cube.npy`` with its bins of 0.25 ns."""
    return {
        "camera__driver": "replay",
        "camera__files": images,
        "spad__driver": "replay",
        "spad__layout": "square",
        "spad__options__files": ["cube.npy"] * len(images),
        "spad__options__bin_width_ns": 0.25,
        "registration__aligned": True,
    }


def demo_camera():
    """The settings for Micro-Manager's C++ DemoCamera."""
    import mm_test_adapters

    config = os.path.join(mm_test_adapters.device_adapter_path(), "MMConfig_demo.cfg")  # noqa: PTH118
    return {"camera__driver": "micro-manager", "camera__config": config}


def recorded(folder, plan, name="run", **changes):
    """A run of a simulated rig, without results."""
    with open_rig(rig_settings(folder, **changes)) as rig:
        return record(rig, Plan(**plan), folder / name)


@contextmanager
def serving(rig):
    """A daemon on a thread, and its client."""
    with listening(rig.settings.daemon.address, rig.settings.daemon.keys) as socket:
        daemon = Daemon(rig, socket, check_recipe)
        client = Client(socket.last_endpoint.decode(), rig.settings.daemon.keys)
        thread = threading.Thread(target=daemon.serve)
        thread.start()
        try:
            yield client
        finally:
            daemon.shutting_down.set()
            thread.join()


@contextmanager
def child(log, *arguments):
    process = Child(log, *map(str, arguments))
    try:
        yield process
    finally:
        process.end()


@contextmanager
def daemon_process(config):
    with child(config.with_name("daemon.log"), "daemon", "--config", config, "--no-viewer") as daemon:
        address = daemon.wait_for(BOUND)
        daemon.wait_for(RIG_OPEN)
        yield Client(address), daemon.process


@contextmanager
def worker_process(client, folder, name="worker", *options):
    before = client.status().workers
    with child(folder / f"{name}.log", "worker", "--connect", client.address, *options) as worker:
        until(lambda: worker.check() or client.status().workers > before, 240)
        yield worker.process


def until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def latest(client):
    return client.status().runs[-1]


def flimfuse_command(*arguments, cwd=None, status=0):
    """Run the real command line, and check its exit status."""
    command = [sys.executable, "-P", "-X", "utf8", "-m", "flimfuse", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def take(client, *arguments, **plan):
    return flimfuse.open_run(client.wait(client.acquire(*arguments, process=False, **plan)).path)
