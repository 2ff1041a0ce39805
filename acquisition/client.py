"""Controlling a daemon from Python."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import zmq

from flimfuse.core.address import DEFAULT_ADDRESS
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.messages import (
    Acquire,
    Command,
    Controls,
    Mark,
    MarkPosition,
    Message,
    Move,
    Refusal,
    RunStatus,
    StagePlace,
    Status,
    Switch,
)
from flimfuse.core.plan import Plan
from flimfuse.core.sockets import connected
from flimfuse.core.wire import decode, encode

_Answer = TypeVar("_Answer", Status, StagePlace, Controls)
_CONNECT_S = 3.0
_STATUS_TRIES = 6  # a dropped connection loses a request, and only this one is safe to repeat


class Client:
    """Talks to the daemon at ``address``. ``keys`` is this machine's folder from ``flimfuse keys``.

    It holds no connection between calls, so it needs no closing and outlives a restart of the daemon.
    """

    def __init__(
        self, address: str = DEFAULT_ADDRESS, keys: str | Path | None = None, timeout_s: float = 30.0
    ) -> None:
        self.address, self._keys, self._timeout_s = address, Path(keys) if keys else None, timeout_s

    def acquire(self, frames: int | None = None, *, name: str | None = None, **plan: Any) -> RunStatus:
        """Start a run and return at once.

        ``plan`` takes the fields of ``Plan``; ``sequence`` and ``channels`` may be useq objects.
        """
        plan["sequence"] = _plain(plan.get("sequence"))
        if isinstance(plan.get("channels"), list | tuple):
            plan["channels"] = [_plain(channel) for channel in plan["channels"]]
        return self._ask(Acquire(plan=Plan.checked({"frames": frames, **plan}, "The plan"), name=name)).runs[
            -1
        ]

    def status(self) -> Status:
        return self._ask(Command(kind="status"))

    def stop(self, *, keep_backlog: bool = False) -> Status:
        """End the recording. With none under way, let go of the runs that still wait for a worker."""
        return self._ask(Command(kind="stop-recording" if keep_backlog else "stop"))

    def pause(self) -> Status:
        return self._ask(Command(kind="pause"))

    def resume(self) -> Status:
        return self._ask(Command(kind="resume"))

    def mark(self, text: str) -> Status:
        """Note an event, such as a drug being added, in the run that is being recorded."""
        return self._ask(Mark.checked({"text": text}, "The mark"))

    def move(
        self,
        x: float | None = None,
        y: float | None = None,
        z: float | None = None,
        *,
        relative: bool = False,
    ) -> StagePlace:
        """Move the stage and the focus, in µm, and return where they are. With no axis given, only ask."""
        return self._exchange(
            Move.checked({"x": x, "y": y, "z": z, "relative": relative}, "The move"), StagePlace
        )

    def controls(self) -> Controls:
        """Where the microscope stands, its channels and autofocus, and the marked positions."""
        return self._exchange(Command(kind="controls"), Controls)

    def set_channel(self, channel: str) -> Controls:
        """Switch channel, between runs. A preview begins again in the new one."""
        return self._exchange(Switch.checked({"channel": channel}, "The channel"), Controls)

    def mark_position(self, name: str | None = None) -> Controls:
        """Remember where the stage and the focus stand, for plans that are ``marked``."""
        return self._exchange(MarkPosition.checked({"name": name}, "The position"), Controls)

    def forget_position(self, name: str | None = None) -> Controls:
        """Forget a marked position or, with no name, all of them."""
        return self._exchange(MarkPosition.checked({"name": name, "forget": True}, "The position"), Controls)

    def shutdown(self) -> Status:
        """End the recording, and the daemon."""
        return self._ask(Command(kind="shutdown"))

    def wait(
        self, run: RunStatus, *, results: bool = True, watch: Callable[[RunStatus], None] | None = None
    ) -> RunStatus:
        """Wait until a run is recorded and, with ``results``, processed, as long as a worker is there to do
        it.

        ``watch`` is called with every status on the way. Raises FlimfuseError if the run fails.
        """
        while True:
            status = self.status()
            run = next(
                (latest for latest in status.runs if latest.path == run.path), None
            ) or self._forgotten(run)
            if watch:
                watch(run)
            if run.state == "closed" or (
                run.state == "processing" and run.backlog and not (results and status.workers)
            ):
                break
            time.sleep(0.1)
        if run.error or run.failed:
            raise FlimfuseError(
                f"{run.error or run.problem} {run.path} holds the {run.stored} frames that were stored."
            )
        return run

    def _forgotten(self, run: RunStatus) -> RunStatus:
        raise FlimfuseError(f"The daemon no longer knows {run.path}. Check it with `flimfuse verify`.")

    def _ask(self, message: Message) -> Status:
        return self._exchange(message, Status)

    def _exchange(self, message: Message, answer: type[_Answer]) -> _Answer:
        with connected(self.address, self._keys) as socket:
            if not socket.poll(int(1000 * min(_CONNECT_S, self._timeout_s)), zmq.POLLOUT):
                raise FlimfuseError(
                    f"No daemon answers at {self.address}. Start one with `flimfuse daemon`, "
                    "or check the address and keys."
                )
            tries = _STATUS_TRIES if message.kind == "status" else 1
            for _ in range(tries):
                with suppress(zmq.Again):
                    socket.send_multipart(encode(message), zmq.DONTWAIT)
                if socket.poll(int(1000 * self._timeout_s / tries)):
                    break
            else:
                raise FlimfuseError(f"The daemon at {self.address} did not answer in {self._timeout_s:g} s.")
            reply, _ = decode(socket.recv_multipart())
        if not isinstance(reply, answer):
            raise FlimfuseError(
                reply.error if isinstance(reply, Refusal) else f"{self.address} is not a daemon."
            )
        return reply


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json", exclude_unset=True) if hasattr(value, "model_dump") else value
