"""Waking the daemon's loop from other threads, so that it sleeps until there is something to do."""

import socket
from contextlib import suppress

import zmq


class Bell:
    """Waits for a message on ``peers``, or for a ring. A ring is never missed, however early it comes."""

    def __init__(self, peers: zmq.Socket) -> None:
        self._peers, self._poller = peers, zmq.Poller()
        self._heard, self._rung = socket.socketpair()
        self._rung.setblocking(False)
        if self._rung.family == socket.AF_INET:  # as on Windows, where TCP would hold back a second ring
            self._rung.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for source in (peers, self._heard.fileno()):
            self._poller.register(source, zmq.POLLIN)

    def ring(self, *_: object) -> None:
        with suppress(OSError):  # it is ringing already, or closed
            self._rung.send(b"\0")

    def wait(self, timeout_ms: int) -> bool:
        """Whether there is a message."""
        ready = dict(self._poller.poll(timeout_ms))
        if self._heard.fileno() in ready:
            self._heard.recv(4096)
        return self._peers in ready

    def close(self) -> None:
        self._rung.close()
        self._heard.close()
