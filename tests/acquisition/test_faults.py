"""Whatever fails, committed frames survive, every frame is accounted for, and `process` finishes the job."""

import os
import signal
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest
from rigs import (
    daemon_process,
    flimfuse_command,
    latest,
    posix_only,
    rig_file,
    rig_settings,
    serving,
    until,
    worker_process,
)

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.rig.wiring import open_rig
from flimfuse.storage.run.space import free_gb
from flimfuse.storage.run.writer import RunWriter

QUICK = {"simulation__pool": 2, "daemon__job_timeout_s": 3.0}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with open_rig(rig_settings(tmp_path_factory.mktemp("rig"), **QUICK)) as opened:
        yield opened


def assert_recoverable(path, at_least=1):
    before = flimfuse.verify_run(path)
    assert (before.corrupt, before.acquired) == (0, before.stored + before.dropped)
    assert before.stored >= at_least
    flimfuse.process_run(path, "live")
    after = flimfuse.verify_run(path)
    assert (after.stored, after.dropped, after.processed) == (before.stored, before.dropped, before.stored)
    assert after.finished
    assert not after.corrupt


def test_a_backlog_waits_for_a_worker_and_is_served_newest_first(rig, tmp_path):
    with serving(rig) as client:
        first, second = (client.wait(client.acquire(5)) for _ in range(2))
        assert (first.state, first.backlog, second.backlog) == ("processing", 5, 5)
        assert "is being written" in flimfuse_command("process", first.path, status=1).stderr
        with worker_process(client, tmp_path):
            assert client.wait(first).processed == client.wait(second).processed == 5
    run = flimfuse.open_run(second.path)
    journal = (run.path / "records/journal.jsonl").read_text()
    assert journal.index('"set":0,"frame":4') < journal.index('"set":0,"frame":1')
    streamed = run[3].lifetime
    (run.path / "records/journal.jsonl").write_text("".join(journal.splitlines(True)[:-5]))
    np.testing.assert_array_equal(flimfuse.process_run(run.path)[3].lifetime, streamed)


def test_stop_lets_go_of_a_backlog(rig):
    with serving(rig) as client:
        status = client.wait(client.acquire(3))
        assert client.stop().runs[-1].state == "closed"
        assert_recoverable(status.path, 3)


@posix_only
@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_a_worker_that_dies_or_hangs_costs_no_frame(rig, tmp_path, fate):
    with (
        serving(rig) as client,
        worker_process(client, tmp_path, "a") as victim,
        worker_process(client, tmp_path, "b"),
    ):
        started = client.acquire(40)
        until(lambda: latest(client).processed >= 3)
        victim.send_signal(signal.SIGSTOP)
        held = latest(client).stored
        until(lambda: latest(client).stored >= min(40, held + 5))
        victim.send_signal(getattr(signal, fate))
        status = client.wait(started)
    assert (status.state, status.processed, status.dropped) == ("closed", 40, 0)


@contextmanager
def relay(address):
    """A TCP relay on loopback. Yields its address, and a function that cuts its connections."""
    listener, ends = socket.create_server(("127.0.0.1", 0)), []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                pair = (
                    listener.accept()[0],
                    socket.create_connection(("127.0.0.1", int(address.rsplit(":")[-1]))),
                )
                ends.extend(pair)
                for way in (pair, pair[::-1]):
                    threading.Thread(target=pump, args=way, daemon=True).start()

    def cut():
        while ends:
            with suppress(OSError), ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}", cut
    cut()


def test_a_dropped_connection_costs_no_frame(rig, tmp_path):
    with (
        serving(rig) as client,
        relay(client.address) as (address, cut),
        worker_process(client, tmp_path, "worker", "--connect", address),
    ):
        client.acquire(40)
        for done in (3, 15):
            until(lambda done=done: latest(client).processed >= done)
            cut()
        until(lambda: latest(client).state == "closed")
        assert (latest(client).processed, latest(client).failed) == (40, 0)


class Faulty:
    """A detector that meets its fate at the fourth exposure."""

    def __init__(self, detector, fate):
        self._detector, self._fate = detector, fate

    def __getattr__(self, name):
        return False if name == "finished" and self._fate == "stalls" else getattr(self._detector, name)

    def read(self, timeout_s):
        reading = self._detector.read(timeout_s)
        if reading and reading.counter >= 3 and self._fate == "raises":
            raise RuntimeError("USB reset")
        if reading and reading.counter >= 3:
            return replace(reading, counter=0) if self._fate == "recounts" else None
        return reading


@pytest.mark.parametrize("detector", ["camera", "spad"])
@pytest.mark.parametrize(
    ("fate", "words"), [("raises", "USB reset"), ("stalls", "sent nothing"), ("recounts", "counter gave 0")]
)
def test_a_failing_detector_fails_the_run_and_closes_the_shutter(rig, detector, fate, words):
    settings = rig.settings.model_copy(
        update={"acquisition": rig.settings.acquisition.changed(timeout_s=0.5)}
    )
    with serving(
        replace(rig, settings=settings, **{detector: Faulty(getattr(rig, detector), fate)})
    ) as client:
        with pytest.raises(FlimfuseError, match=words):
            client.wait(client.acquire(100))
        assert not rig.microscope.core.getShutterOpen()
        path = latest(client).path
    assert flimfuse.verify_run(path).stored == 3
    assert_recoverable(path, 3)


def test_a_disk_that_is_too_slow_is_reported_with_what_it_lost(tmp_path, monkeypatch):
    write = RunWriter.start_exposure
    monkeypatch.setattr(
        RunWriter, "start_exposure", lambda *a: time.sleep(0.1 * (a[1] == "camera")) or write(*a)
    )
    with (
        open_rig(rig_settings(tmp_path, **QUICK, camera__buffer_mb=3, acquisition__fps=50)) as rig,
        serving(rig) as client,
    ):
        with pytest.raises(FlimfuseError, match="faster than they could be written"):
            client.wait(client.acquire())
        status = latest(client)
    assert status.dropped == flimfuse.verify_run(status.path).dropped > 0
    assert_recoverable(status.path, 4)


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="needs a quick way to fill the disk")
def test_recording_stops_cleanly_at_the_reserve(rig, tmp_path):
    reserve = rig.settings.daemon.changed(reserve_gb=free_gb(tmp_path) - 0.4)
    with serving(replace(rig, settings=rig.settings.model_copy(update={"daemon": reserve}))) as client:
        started = client.acquire()
        until(lambda: latest(client).stored >= 2)
        with (tmp_path / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, 10**9)
        for attempt in (lambda: client.wait(started), client.acquire):
            with pytest.raises(FlimfuseError, match="under the reserve"):
                attempt()
        (tmp_path / "filler").unlink()
        assert latest(client).dropped == 0
    assert_recoverable(started.path, 2)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs a limit on file sizes")
def test_a_disk_that_refuses_writes_fails_the_run(tmp_path):
    with daemon_process(rig_file(tmp_path, **QUICK)) as (client, daemon):
        started = client.acquire()
        until(lambda: latest(client).stored >= 3)
        psutil.Process(daemon.pid).rlimit(psutil.RLIMIT_FSIZE, (2000, 2000))
        with pytest.raises(FlimfuseError, match=r"Cannot write to .*File too large"):
            client.wait(started)
        client.shutdown()
        assert daemon.wait(30) == 1
    assert_recoverable(started.path, 3)


@pytest.mark.parametrize("seed", range(3))
def test_a_daemon_killed_at_a_random_moment_loses_no_committed_frame(tmp_path, seed):
    with daemon_process(rig_file(tmp_path, **QUICK)) as (client, daemon), worker_process(client, tmp_path):
        started = client.acquire(double_scan=seed == 2)
        until(lambda: latest(client).processed)
        time.sleep(np.random.default_rng(seed).uniform(0, 0.5))
        seen = latest(client)
        daemon.kill()
        daemon.wait()
    assert flimfuse.verify_run(started.path).processed >= seen.processed
    assert_recoverable(started.path, seen.stored)
    assert "died" in flimfuse.verify_run(started.path).error


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_run_cleanly_and_a_second_daemon_is_refused(tmp_path, name):
    with daemon_process(rig_file(tmp_path, **QUICK)) as (client, daemon):
        started = client.acquire()
        second = flimfuse_command(
            "daemon", "--config", tmp_path / "rig.toml", "--address", client.address, status=1
        )
        assert "Address already in use" in second.stderr
        daemon.send_signal(getattr(signal, name))
        assert daemon.wait(30) == 0
    verdict = flimfuse.verify_run(started.path)
    assert (verdict.finished, verdict.error, verdict.dropped) == (True, None, 0)
    assert "The shutter is closed." in (tmp_path / "daemon.log").read_text()


def test_the_shutter_is_closed_when_the_daemon_itself_breaks(tmp_path):
    with (
        pytest.raises(ZeroDivisionError),
        open_rig(rig_settings(tmp_path, simulation__calibrated=False)) as rig,
    ):
        assert not rig.spad.rig.lit, "it was found open"
        rig.microscope.set_shutter(True)
        _ = 1 / 0
    assert not rig.spad.rig.lit
