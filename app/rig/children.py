"""The daemon, its workers and its viewer, as child processes."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flimfuse.acquisition.client import Client
from flimfuse.core.children import Child
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent

BOUND = "Listening on "
VIEWER_AT = "Viewer at "
RIG_OPEN = "The rig is ready."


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
