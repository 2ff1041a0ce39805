"""What a user does to a console window, played by the process in it: ``console_scenes.py SCENE RIG_FILE``."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from flimfuse import FlimfuseError
from flimfuse.acquisition.client import Client
from flimfuse.cli import app
from flimfuse.core.settings import load_settings
from flimfuse.rig.children import service

CTRL_CLOSE_EVENT = 2


def record(client):
    path = client.acquire().path
    while not client.status().runs[-1].stored:
        time.sleep(0.05)
    return path


def interrupt(config):
    """Ctrl-C while a daemon and a worker run as children, and then a sudden end."""
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # ignoring Ctrl-C is inherited
    with service(config) as (client, children):
        seen = {"path": record(client), "children": [child.process.pid for child in children]}
        try:
            os.kill(0, signal.CTRL_C_EVENT)
            for _ in range(100):
                time.sleep(0.1)
        except KeyboardInterrupt:
            seen["interrupted"] = True
        time.sleep(2)
        status = client.status()
        print(json.dumps(seen | {"state": status.runs[-1].state, "workers": status.workers}), flush=True)
        os._exit(0)


def close(config):
    """The window of a recording daemon is closed: Windows calls its handlers, and then ends it."""

    def closing():
        client, path = Client(load_settings(config).daemon.address), None
        while not path:
            with suppress(FlimfuseError):
                path = record(client)
        print(path, flush=True)
        ctypes.windll.kernelbase.CtrlRoutine(CTRL_CLOSE_EVENT)
        os._exit(1)

    threading.Thread(target=closing, daemon=True).start()
    app(["daemon", "--config", str(config), "--no-viewer"])


if __name__ == "__main__":
    {"interrupt": interrupt, "close": close}[sys.argv[1]](Path(sys.argv[2]))
