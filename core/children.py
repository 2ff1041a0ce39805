"""Commands as child processes, which never outlive their parent."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import COMPILING, Progress, silent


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


def _interpreter() -> tuple[str, dict[str, str]]:
    """This Python, and the variables to start it with.

    On Windows, a virtual environment's python.exe only launches the real one, which would still hold its
    files when the child seems to have ended. This goes past it, as ``multiprocessing`` does.
    """
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        return vars(sys)["_base_executable"], {"__PYVENV_LAUNCHER__": sys.executable}
    return sys.executable, {}


class Child:
    """One flimfuse command, whose output goes to ``log``. It has these environment ``variables`` too."""

    def __init__(self, log: Path, *arguments: str, **variables: str) -> None:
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
                env=os.environ | environment | variables,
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
