"""The TCP conversation with Pi Imaging's SPAD512 program."""

import re
import socket
import threading
import time
from contextlib import suppress

from flimfuse.core.errors import FlimfuseError

_QUIET_S = 0.2
_CALIBRATING, _CALIBRATED = b"breakdown calibration process", b"The breakdown is around"
_RATES = re.compile(rb"(?:^|[\r\n])\s*(?:[-+\d.eE]+\s*,\s*){4}([\d.eE+]+)\s*,\s*[\d.eE+]+")


class Link:
    """Connects, waits out the program's start-up, and turns its pile-up correction on."""

    def __init__(self, host: str, port: int, patience_s: float) -> None:
        self._where = f"The SPAD512 program at {host}:{port}"
        try:
            self._socket = socket.create_connection((host, port), timeout=5)
        except OSError as error:
            raise FlimfuseError(f"{self._where} does not answer ({error}). Start it first.") from None
        try:
            self._socket.settimeout(_QUIET_S)
            self._deadline = time.monotonic() + patience_s
            while not self._listen() and time.monotonic() < self._deadline:
                pass  # its greeting says whether it is calibrating
            self.laser_hz = self._laser_hz()
            self._socket.sendall(b"PU,1\n")  # a gate pixel counts one photon a frame at most
            self._text()
        except BaseException:
            self.close()
            raise

    def capture(self, command: str, size: int, abandon: threading.Event) -> bytearray | None:
        """The ``size`` bytes that answer a command; None if ``abandon`` is set while nothing has come."""
        self._text(wait=False)
        self._socket.sendall(f"{command}\n".encode())
        reply = bytearray(size + len(b"DONE"))
        filled = 0
        while filled < len(reply):  # by count, since pixels can spell DONE
            try:
                filled += self._received(self._socket.recv_into(memoryview(reply)[filled:]))
            except TimeoutError:
                if b"ERROR" in reply[max(0, filled - 200) : filled]:
                    raise FlimfuseError(f"{self._where} refused {command!r}.") from None
                if abandon.is_set() and not filled:
                    return None
        if reply[size:] != b"DONE":
            raise FlimfuseError(
                f"{self._where} reported an error, or sent another size of image than expected."
            )
        return reply[:size]

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _laser_hz(self) -> float:
        self._socket.sendall(b"R\n")
        heard = b""
        while not (match := _RATES.search(heard)):
            if time.monotonic() > self._deadline:
                raise FlimfuseError(
                    f"{self._where} did not report its laser rate. Is another client connected?"
                )
            heard = heard[-1000:] + b"\n" + (more := self._listen())
            if _CALIBRATED in more and not _RATES.search(heard):  # it may have dropped the question meanwhile
                self._socket.sendall(b"R\n")
        return float(match[1])

    def _listen(self) -> bytes:
        """What it says next. It takes no command while it calibrates, so that is heard to its end."""
        heard = self._text()
        while _CALIBRATING in heard and _CALIBRATED not in heard:
            if time.monotonic() > self._deadline:
                raise FlimfuseError(
                    f"{self._where} is still calibrating. Wait for it, or raise spad.options.start_up_s."
                )
            heard += self._text()
        return heard

    def _text(self, wait: bool = True) -> bytes:
        """Whatever comes until the program falls quiet."""
        heard = b""
        self._socket.settimeout(_QUIET_S if wait else 0)
        with suppress(TimeoutError, BlockingIOError):
            while len(heard) < 2**16:
                heard += (part := self._socket.recv(4096))
                self._received(len(part))
        self._socket.settimeout(_QUIET_S)
        return heard

    def _received(self, count: int) -> int:
        if not count:
            raise FlimfuseError(f"{self._where} closed the connection.")
        return count
