"""Daemons and workers as child processes, which never outlive their parent."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from flimfuse.acquisition.client import Client
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import COMPILING, Progress, silent

BOUND = "Listening on "
VIEWER_AT = "Viewer at "
RIG_OPEN = "The rig is ready."


def when_parent_ends(pid: int, action: Callable[[], object]) -> None:
    """Call ``action`` from another thread once the process ``pid`` is gone, however it went."""

    def watch() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        action()

    threading.Thread(target=watch, name="parent watch", daemon=True).start()


def give_way() -> None:
    """Run below the daemon, whose recording must never wait for a processor.

    Threads started later inherit it.
    """
    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))


def _interpreter() -> tuple[str, dict[str, str] | None]:
    """This Python, and the variables to start it with.

    On Windows, a virtual environment's python.exe only launches the real one, which would still hold its
    files when the child seems to have ended. This goes past it, as ``multiprocessing`` does.
    """
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        return vars(sys)["_base_executable"], os.environ | {"__PYVENV_LAUNCHER__": sys.executable}
    return sys.executable, None


class Child:
    """One flimfuse command, whose output goes to ``log``."""

    def __init__(self, log: Path, *arguments: str) -> None:
        self._log, self._name = log, arguments[0]
        python, environment = _interpreter()
        command = [
            python,
            "-P",
            "-X",
            "utf8",
            "-m",
            "flimfuse",
            *arguments,
            "--parent",
            str(os.getpid()),
        ]
        with log.open("wb") as file:  # in a group of its own, Ctrl-C reaches the parent alone
            self.process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                process_group=0 if os.name == "posix" else None,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )

    def check(self) -> None:
        """Raise the child's last words if it has ended."""
        if self.process.poll() is not None:
            last = [f"The {self._name} ended with status {self.process.returncode}."]
            last += [line.removeprefix("Error: ") for line in self._lines() if "Error: " in line]
            raise FlimfuseError(last[-1])

    def step(self) -> str:
        """What it is doing to get ready."""
        _, compiling, count = "".join(self._lines()[-1:]).partition(COMPILING)
        return compiling + count or f"Starting the {self._name}"

    def wait_for(self, words: str, progress: Progress = silent) -> str:
        """What follows ``words``, once the child has printed them."""
        while True:
            if found := [line.partition(words)[2] for line in self._lines() if words in line]:
                return found[0]
            progress(self.step(), 0.0)
            self.check()
            time.sleep(0.05)

    def end(self, grace_s: float = 0.0) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_s)
        self.process.kill()
        self.process.wait()

    def _lines(self) -> list[str]:
        return self._log.read_text(encoding="utf-8", errors="replace").split("\n")[:-1]


@contextmanager
def viewer(address: str, keys: Path | None = None) -> Iterator[Child]:
    """The viewer of a daemon, which opens a browser if there is a display."""
    with tempfile.TemporaryDirectory(prefix="flimfuse-", ignore_cleanup_errors=True) as folder:
        child = Child(
            Path(folder, "viewer.log"), "view", "--connect", address, *(["--keys", str(keys)] if keys else [])
        )
        try:
            yield child
        finally:
            child.end()


@contextmanager
def service(
    rig_file: Path, workers: int = 1, progress: Progress = silent
) -> Iterator[tuple[Client, list[Child]]]:
    """A daemon on a free loopback port and its workers, all ready. Their logs go beside the rig file."""
    children = [
        Child(
            rig_file.with_name("daemon.log"),
            "daemon",
            "--config",
            str(rig_file),
            "--address",
            "127.0.0.1:*",
            "--no-viewer",
        )
    ]
    client = None
    try:
        address = children[0].wait_for(BOUND)
        for number in range(workers):
            children.append(Child(rig_file.with_name(f"worker{number}.log"), "worker", "--connect", address))
        children[0].wait_for(RIG_OPEN, progress)
        client = Client(address)
        while client.status().workers < workers:
            for child in children:
                child.check()
            progress(children[-1].step(), 0.0)
            time.sleep(0.05)
        yield client, children
    finally:
        try:
            for worker in children[1:]:
                worker.end()
            if client and children[0].process.poll() is None:
                with suppress(FlimfuseError):
                    client.shutdown()
        finally:
            children[0].end(grace_s=60.0 if client else 0.0)
