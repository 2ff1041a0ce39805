"""Admitting only known CURVE keys, by answering ZeroMQ's authentication requests (ZAP, its RFC 27).

pyzmq's own authenticator needs an event loop of a kind that is not Windows's default. This needs none.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq
import zmq.auth
from zmq.utils import z85

_ZAP_ADDRESS, _ZAP_VERSION = "inproc://zeromq.zap.01", b"1.0"
_POLL_MS = 100


@contextmanager
def admitting(context: zmq.Context, allowed: Path) -> Iterator[None]:
    """Inside the block, the context's CURVE servers admit only the keys in the folder ``allowed``."""
    known = {z85.decode(key) for key in zmq.auth.load_certificates(allowed)}
    done = threading.Event()

    def answer(requests: zmq.Socket) -> None:
        while not done.is_set():
            if requests.poll(_POLL_MS):
                _, request_id, _, _, _, mechanism, *credentials = requests.recv_multipart()
                admitted = mechanism == b"CURVE" and credentials[0] in known
                verdict = [b"200", b"OK"] if admitted else [b"400", b"Unknown key"]
                requests.send_multipart([_ZAP_VERSION, request_id, *verdict, b"", b""])

    with context.socket(zmq.REP) as requests:
        requests.linger = 0
        requests.bind(_ZAP_ADDRESS)
        thread = threading.Thread(target=answer, args=(requests,), name="authenticator", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
