"""What the page may change at the daemon: the recording, the microscope and the registration."""

import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from flimfuse.acquisition.client import Client
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.messages import Controls, Move, RunStatus, Status
from flimfuse.core.model import Model
from flimfuse.core.plan import Plan
from flimfuse.storage.run.reader import open_run
from flimfuse.viewer.registering import Points, register_by_points
from flimfuse.viewer.shown import Shown

_STATUS_TIMEOUT_S = 2.0
_ENDING_S, _POLL_S = 30.0, 0.02


class Order(Model):
    """To ``adjust`` is to give a running preview another plan. ``text`` is a mark's, or a name."""

    action: Literal[
        "acquire",
        "adjust",
        "stop",
        "let-go",
        "pause",
        "resume",
        "mark",
        "move",
        "channel",
        "mark-position",
        "forget-position",
    ]
    name: str | None = None
    plan: Plan = Plan()
    text: str | None = None
    move: Move = Move()


class PlanFile(Model):
    name: str = Field(max_length=300)
    text: str


class Driver:
    """One run gives way to the next in several steps. No page's status is taken between them."""

    def __init__(self, address: str, keys: Path | None = None) -> None:
        self.address = address
        self._client, self._watcher = Client(address, keys), Client(address, keys, _STATUS_TIMEOUT_S)
        self._changing = threading.Lock()
        self._registered: tuple[object, str] = None, ""

    def status(self) -> Status:
        with self._changing:
            return self._watcher.status()

    def controls(self) -> Controls:
        return self._watcher.controls()

    def obey(self, order: Order) -> None:
        client, text = self._client, order.text or ""
        match order.action:
            case "acquire" | "adjust":
                with self._changing:
                    self._acquire(order)
            case "stop":
                client.stop(keep_backlog=True)
            case "let-go" if not self._under_way():
                client.stop()
            case "pause":
                client.pause()
            case "resume":
                client.resume()
            case "mark":
                client.mark(text)
            case "move":
                client.move(order.move.x, order.move.y, order.move.z, relative=order.move.relative)
            case "channel":
                with self._changing:
                    client.set_channel(text)
            case "mark-position":
                client.mark_position(order.text)
            case "forget-position":
                client.forget_position(text)

    def register(self, shown: Shown, points: Points) -> str:
        """The same points again change nothing, so the backup stays the registration from before them."""
        if shown.key not in [run.path for run in self.status().runs]:
            raise FlimfuseError("Pick points on a run or preview of this daemon.")
        with self._changing:
            if self._registered[0] != (shown.key, points):
                self._registered = (shown.key, points), register_by_points(shown, points)
            return self._registered[1]

    def _under_way(self) -> RunStatus | None:
        return next((run for run in self._client.status().runs if run.state in ("recording", "paused")), None)

    def _acquire(self, order: Order) -> None:
        """A preview gives way to what is started next, and goes on as it was if the daemon refuses that."""
        run, before = self._under_way(), None
        if run and run.preview and run.state == "recording":
            before = (
                open_run(run.path).info.settings["plan"] if Path(run.path).exists() else {"preview": True}
            )
        if order.action == "adjust" and not before:
            return
        if run and run.preview:
            self._client.stop(keep_backlog=True)
            deadline = time.monotonic() + _ENDING_S
            while self._under_way() and time.monotonic() < deadline:
                time.sleep(_POLL_S)
        name = order.name
        if name and not name.lower().endswith(".zarr"):
            name += ".ome.zarr"
        try:
            self._client.acquire(name=name or None, **order.plan.model_dump(exclude_unset=True))
        except FlimfuseError:
            if before:
                self._client.acquire(**before)
            raise


def sequence_in(file: PlanFile) -> dict[str, Any]:
    """The useq sequence in a file that the user has chosen in the browser."""
    from flimfuse.storage.formats.position_lists import read_sequence_file

    with tempfile.TemporaryDirectory(prefix="flimfuse-") as folder:
        (path := Path(folder, "plan")).write_text(file.text, encoding="utf-8", errors="replace")
        try:
            return read_sequence_file(path)
        except FlimfuseError as error:
            raise FlimfuseError(str(error).replace(str(path), file.name)) from None
