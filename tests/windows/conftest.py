"""These tests need the Windows build of Python. ``.ci/windows`` runs them under Wine."""

import subprocess
import sys

import pytest

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture(scope="session")
def command():
    """Runs flimfuse as a user's script does, in the system's code page, and returns what it printed."""

    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-P", "-m", "flimfuse", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="locale",
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if status else done.stdout

    return run
