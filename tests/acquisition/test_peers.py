"""The daemon against peers that misbehave, and keys."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq
from rigs import flimfuse_command, latest, rig_settings, serving, until, worker_process

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.acquisition.client import Client
from flimfuse.core.job_wire import JOB_FORMAT
from flimfuse.core.messages import Done, Ready, Status, Work
from flimfuse.core.sockets import connected, listening
from flimfuse.core.wire import decode, encode
from flimfuse.rig.wiring import open_rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with open_rig(rig_settings(tmp_path_factory.mktemp("rig"), simulation__pool=1)) as opened:
        yield opened


def test_bad_messages_are_refused_without_harming_a_run(rig):
    wrong_version = json.dumps({"version": 9, "message": {"kind": "stop"}}).encode()
    stop_with_baggage = [json.dumps({"version": 1, "message": {"kind": "stop"}}).encode(), b"more"]
    with serving(rig) as client, connected(client.address, None) as peer:
        started = client.acquire(20, process=False)
        for parts in (
            [b""],
            [b"\x80\x04K."],
            [b"[" * 10**5],
            [b" " * 2**21],
            [wrong_version],
            stop_with_baggage,
        ):
            peer.send_multipart(parts)
            assert decode(peer.recv_multipart())[0].kind == "refusal"
        peer.send_multipart(encode(Done(ticket=0)))
        status = client.wait(started)
    assert (status.stored, status.dropped) == (20, 0)


def test_a_frame_that_always_fails_is_given_up_and_the_others_are_kept(rig):
    with serving(rig) as client, connected(client.address, None) as peer:
        started = client.wait(client.acquire(3))
        peer.send_multipart(encode(Ready(credit=1, job_format=JOB_FORMAT)))
        image = np.ones((192, 256), np.float32)
        whole = None, {"lifetime": image, "lifetime_std": image}
        bad = [("Out of memory", {}), (None, {"lifetime": image[1:]}), ("Out of memory", {})]
        answers = {0: bad, 1: [whole], 2: [whole]}
        while any(answers.values()):
            if isinstance(work := decode(peer.recv_multipart())[0], Work):
                error, arrays = answers[work.frame].pop(0) if work.window else (None, {"samples": image})
                peer.send_multipart(encode(Done(ticket=work.ticket, error=error), arrays))
        with pytest.raises(FlimfuseError, match="Frame 0 failed: Out of memory"):
            client.wait(started)
    verdict = flimfuse.verify_run(started.path)
    assert (verdict.processed, verdict.failed) == (2, 1)
    flimfuse.process_run(started.path)
    assert flimfuse.verify_run(started.path).processed == 3


def test_a_stalled_worker_is_sent_no_more_than_its_credit(rig):
    with serving(rig) as client, connected(client.address, None) as peer:
        peer.send_multipart(encode(Ready(credit=2, job_format=JOB_FORMAT)))
        client.acquire(12)
        until(lambda: latest(client).state == "processing")
        kinds = []
        while peer.poll(100):
            kinds.append((message := decode(peer.recv_multipart())[0]).kind)
            if isinstance(message, Work) and kinds.count("work") == 1:  # the others wait for this key frame
                peer.send_multipart(encode(Done(ticket=message.ticket), {"samples": np.ones(1)}))
                peer.poll(5000)
    assert (kinds.count("setup"), kinds.count("work")) == (1, 1 + 2)


def test_a_worker_of_another_release_is_told_so(rig):
    with serving(rig) as client, connected(client.address, None) as peer:
        peer.send_multipart(encode(Ready(credit=2)))
        assert "Install the same flimfuse" in decode(peer.recv_multipart())[0].error
        assert client.status().workers == 0


def test_an_exception_in_making_a_job_fails_its_frame_and_not_the_recording(rig, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr("flimfuse.acquisition.jobs.register", out_of_memory)
    with serving(rig) as client, connected(client.address, None) as peer:
        peer.send_multipart(encode(Ready(credit=2, job_format=JOB_FORMAT)))
        client.acquire(10)
        until(lambda: (peer.poll(0) and not peer.recv_multipart()) or latest(client).state == "closed")
        status = latest(client)
    assert (status.stored, status.dropped, status.failed, status.error) == (10, 0, 10, None)
    assert "memory" in status.problem.lower()


def test_a_worker_reports_a_frame_that_raises_and_goes_on(tmp_path):
    changes = {"simulation__pool": 1, "processing__exclude_bins": [[0, 325]]}
    with (
        open_rig(rig_settings(tmp_path, **changes)) as rig,
        serving(rig) as client,
        worker_process(client, tmp_path) as worker,
    ):
        with pytest.raises(FlimfuseError, match=r"Frame \d failed: .*bins"):
            client.wait(client.acquire(2))
        assert (latest(client).failed, worker.poll()) == (2, None)


@pytest.mark.parametrize("address", ["tcp://*:5590", "tcp://0.0.0.0:5590"])
def test_listening_beyond_loopback_needs_keys(address):
    with pytest.raises(FlimfuseError, match="needs keys"), listening(address, None):
        pass


def test_only_listed_peers_get_in(tmp_path):
    flimfuse_command("keys", tmp_path / "keys", "lab", "revoked")
    assert "already exists" in flimfuse_command("keys", tmp_path / "keys", "lab", status=1).stderr
    (tmp_path / "keys/daemon/allowed/revoked.key").unlink()
    with open_rig(rig_settings(tmp_path, daemon__keys="keys/daemon")) as rig, serving(rig) as own:
        for keys in (None, tmp_path / "keys/revoked"):
            with pytest.raises(FlimfuseError, match="answer"):
                flimfuse.Client(own.address, keys, timeout_s=0.5).acquire(1)
        assert own.status().runs == ()
        client = flimfuse.Client(own.address, tmp_path / "keys/lab")
        with worker_process(client, tmp_path, "worker", "--keys", tmp_path / "keys/lab"):
            assert client.wait(client.acquire(2)).processed == 2


def test_a_command_for_an_absent_daemon_is_not_kept_for_a_later_one():
    with listening("127.0.0.1:*", None) as socket:
        address = socket.last_endpoint.decode()
    with pytest.raises(FlimfuseError, match="No daemon answers"):
        flimfuse.Client(address, timeout_s=0.2).acquire(1)
    with listening(address, None) as socket:
        time.sleep(0.3)
        assert not socket.poll(0, zmq.POLLIN)


def test_a_lost_request_for_the_status_is_repeated():
    with listening("127.0.0.1:*", None) as daemon, ThreadPoolExecutor(1) as pool:
        asking = pool.submit(Client(daemon.last_endpoint.decode(), timeout_s=6).status)
        peer = [daemon.recv_multipart() for _ in range(2)][1][0]
        daemon.send_multipart([peer, *encode(Status(simulated=True, workers=7, free_gb=1, runs=()))])
        assert asking.result().workers == 7
