"""A gated sensor, photon by photon, and a stand-in for the SPAD512's program on loopback."""

import select
import socket
import threading
import time
from contextlib import suppress

import numpy as np


def gated_counts(rng, lifetime, pixels, photons, *, steps, step_ns, width_ns, period_ns, pulse_ns):
    """Each gate gets its own photons, and keeps those that arrive while it is open."""
    counts = np.zeros((pixels, steps), np.uint16)
    skew = rng.uniform(-0.25, 0.25, pixels)
    for k in range(steps):
        owner = np.repeat(np.arange(pixels), rng.poisson(photons, pixels))
        arrival = (
            pulse_ns + skew[owner] + rng.exponential(lifetime, len(owner)) + rng.normal(0, 0.12, len(owner))
        )
        counts[:, k] = np.bincount(owner[(arrival - k * step_ns) % period_ns < width_ns], minlength=pixels)
    return counts + rng.poisson(0.3, counts.shape).astype(np.uint16)


class Spad512Server(threading.Thread):
    """Serves ``gates`` (step, 512, 512) to one client at a time.

    ``fault`` is "error", "hang up" or "silent".
    """

    def __init__(self, gates, laser_hz=40e6):
        super().__init__(daemon=True)
        self.gates, self.laser_hz, self.fault, self.commands = gates, laser_hz, None, []
        self.calibrates_s, self.interrupted = 0.0, False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._listener.close()

    def run(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                with suppress(OSError), connection:
                    self._serve(connection)

    def _serve(self, connection):
        connection.sendall(b"SPAD512 command server\n")
        if self.calibrates_s:
            connection.sendall(b"The breakdown calibration process has started.\n")
            time.sleep(self.calibrates_s)
            self.interrupted |= bool(select.select([connection], [], [], 0)[0] and connection.recv(1))
            connection.sendall(b"The breakdown is around 24.5\n")
        for line in connection.makefile():
            self.commands.append(fields := line.strip().split(","))
            if fields == ["R"]:
                connection.sendall(b"Breakdown calibration, step 3, of 4\n")
                time.sleep(0.25)
                connection.sendall(b"31.0,30.5,29.0,28.2,%.1f,10.0" % self.laser_hz)
            elif fields[0] == "G" and self.fault == "hang up":
                return
            elif fields[0] == "G" and (self.fault == "error" or len(fields) != 13):
                connection.sendall(b"ERROR")
            elif fields[0] == "G" and not self.fault:
                time.sleep(float(fields[2]) * int(fields[4]) / 1000)
                kind = "<u2" if ["PU", "1"] in self.commands or int(fields[1]) > 8 else "u1"
                connection.sendall(self.gates[: int(fields[4])].astype(kind).tobytes() + b"DONE")
