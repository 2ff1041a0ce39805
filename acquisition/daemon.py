"""The process that owns the hardware, and answers clients and workers on one socket."""

import logging
import re
import shutil
import tempfile
import threading
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import zmq

from flimfuse.acquisition.bell import Bell
from flimfuse.acquisition.controls import controls_of, mark_position
from flimfuse.acquisition.dispatch import Dispatcher
from flimfuse.acquisition.motion import move_by_hand
from flimfuse.acquisition.recorder import Recorder
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.session import Session
from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.job import Arrays
from flimfuse.core.messages import (
    Acquire,
    Command,
    Done,
    Mark,
    MarkPosition,
    Message,
    Move,
    Ready,
    Refusal,
    StagePlace,
    Status,
    Switch,
)
from flimfuse.core.plan import Plan
from flimfuse.core.settings import Recipe
from flimfuse.core.wire import decode
from flimfuse.storage.run.space import free_gb

_CLOSED_RUNS_SHOWN = 10
_PREVIEW_ENDS_S = 5.0
"""How long a switch of channel waits for a preview to end, during which nobody else is answered."""
log = logging.getLogger(__name__)


class Daemon:
    """``check_recipe`` refuses a preset or method that no worker would know, before anything is recorded."""

    def __init__(self, rig: Rig, socket: zmq.Socket, check_recipe: Callable[[Recipe, int], None]) -> None:
        self._rig, self._socket, self._check_recipe = rig, socket, check_recipe
        self._bell = Bell(socket)
        self._dispatcher = Dispatcher(socket, rig.settings.daemon.job_timeout_s, self._bell.ring)
        self._sessions: list[Session] = []
        self._latest = Plan()
        self._previews = tempfile.TemporaryDirectory(prefix="flimfuse-", ignore_cleanup_errors=True)
        self.shutting_down = threading.Event()

    def serve(self) -> None:
        """Run until ``shutting_down`` is set.

        Whatever ends it, the runs are closed, and the shutter with them.
        """
        try:
            while not self.shutting_down.is_set():
                active = [session for session in reversed(self._sessions) if not session.closed]
                if self._bell.wait(25 if active else 100):
                    peer, *parts = self._socket.recv_multipart(copy=False)
                    self._answer(peer.bytes, parts)
                for session in active:
                    session.take_in()
                behind = any(session.recorder.behind for session in active)
                self._dispatcher.tend([] if behind else active)  # recording outranks results
                for session in active:
                    session.close_if_done()
        finally:
            self._dispatcher.close()
            for session in self._sessions:
                session.recorder.stopping.set()
                session.recorder.join()
                session.wants_results = False
                session.close_if_done()
            self._bell.close()
            self._previews.cleanup()

    def status(self) -> Status:
        return Status(
            simulated=self._rig.simulated,
            workers=len(self._dispatcher.workers),
            data_folder=str(self._rig.settings.data_folder.absolute()),
            free_gb=free_gb(self._rig.settings.data_folder),
            runs=tuple(session.status() for session in self._sessions),
        )

    def _answer(self, peer: bytes, parts: list[zmq.Frame]) -> None:
        try:
            reply = self._handle(peer, *decode(parts, self._dispatcher.shared_with(peer)))
        except Exception as error:  # no message may end the daemon, or harm a run
            log.debug("Refused a message", exc_info=True)
            reply = Refusal(error=describe(error)[:2000])
        if reply:
            self._dispatcher.send(peer, reply)

    def _handle(self, peer: bytes, message: Message, arrays: Arrays) -> Message | None:
        if isinstance(message, Ready):
            self._dispatcher.welcome(peer, message)
        elif isinstance(message, Done):
            self._dispatcher.collect(peer, message, arrays)
        elif isinstance(message, Acquire):
            self._acquire(message)
        elif isinstance(message, Switch | MarkPosition) or message.kind == "controls":
            if isinstance(message, Switch):
                self._switch(message.channel)
            elif isinstance(message, MarkPosition):
                mark_position(self._rig, message)
            return controls_of(self._rig)
        elif isinstance(message, Command):
            self._obey(message.kind)
        elif isinstance(message, Mark):
            self._recording().note("mark", message.text)
        elif isinstance(message, Move):
            return self._move(message)
        else:
            raise FlimfuseError(f"The daemon takes no {message.kind!r} messages.")
        return self.status() if isinstance(message, Acquire | Command | Mark) else None

    def _recorder(self) -> Recorder | None:
        return next((session.recorder for session in self._sessions if session.recording), None)

    def _recording(self) -> Recorder:
        if not (recorder := self._recorder()):
            raise FlimfuseError("Nothing is being recorded.")
        return recorder

    def _refuse_during_a_run(self, doing: str) -> None:
        """A preview is for finding a place, but any other run owns the microscope."""
        if any(session.recording and not session.preview for session in self._sessions):
            raise FlimfuseError(f"A run is being recorded. Stop it before {doing}.")

    def _switch(self, name: str) -> None:
        """A preview has one channel's calibrations, so another takes its place."""
        self._refuse_during_a_run("switching channel")
        channel = self._rig.channel(name)
        if preview := self._recorder():
            preview.stopping.set()
            preview.join(_PREVIEW_ENDS_S)
            if preview.is_alive():
                raise FlimfuseError("The preview is still ending. Switch channel again in a moment.")
        self._rig.presets.switch(channel)
        if preview:
            self._acquire(Acquire(plan=self._latest.changed(channels=(), camera_only=())))

    def _move(self, move: Move) -> StagePlace:
        if (move.x, move.y, move.z) != (None, None, None):
            self._refuse_during_a_run("moving the stage")
            move_by_hand(self._rig, move)
        x, y, z = self._rig.microscope.position()
        return StagePlace(x=x, y=y, z=z)

    def _acquire(self, request: Acquire) -> None:
        if recorder := self._recorder():
            raise FlimfuseError(f"{recorder.writer.path} is still being recorded. Stop it first.")
        settings = self._rig.settings
        self._check_recipe(settings.processing.changed(preset=request.plan.preset), request.plan.sum)
        folder = Path(self._previews.name) if request.plan.preview else settings.data_folder
        recorder = Recorder(self._rig, request.plan, _run_path(folder, request.name))
        recorder.start()
        self._latest = request.plan
        for session in filter(lambda session: session.preview, self._sessions):
            session.close_if_done()
            shutil.rmtree(session.writer.path, ignore_errors=True)
        self._sessions = [session for session in self._sessions if not session.preview]
        old = [session for session in self._sessions if session.closed][:-_CLOSED_RUNS_SHOWN]
        self._sessions = [session for session in self._sessions if session not in old]
        for session in () if request.plan.preview else self._sessions:
            session.make_room()
        self._sessions.append(Session(recorder, request.plan, settings.daemon.reserve_gb, self._bell.ring))
        log.info("Recording %s", recorder.writer.path)
        if withheld := recorder.writer.info.withheld:
            log.warning("It will hold raw data only. %s", withheld)

    def _obey(self, command: str) -> None:
        recorder = self._recorder()
        if command == "shutdown":
            self.shutting_down.set()
            self._socket.linger = 500  # for the reply
        elif command in ("stop", "stop-recording") and recorder:
            recorder.stopping.set()
        elif command == "stop":  # let go of the backlog, which `flimfuse process` can then take
            for session in self._sessions:
                session.wants_results = False
                session.close_if_done()
        elif command == "pause":
            self._recording().pause()
        elif command == "resume":
            self._recording().resume()


def _run_path(folder: Path, name: str | None) -> Path:
    """Always directly in the data folder, whatever a client asks for."""
    if name is None:
        return folder / (f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3] + ".ome.zarr")
    if not re.fullmatch(r'[^<>:"/\\|?*\x00-\x1f]{1,200}', name) or name.endswith((".", " ")):
        raise FlimfuseError(
            f"{name!r:.100} is not a plain file name. Runs are made in the daemon's data folder."
        )
    return folder / name
