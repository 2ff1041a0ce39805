"""Handing frames to workers, which come and go, and hold nothing that matters."""

import itertools
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import zmq

from flimfuse.acquisition.session import Session
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Outcome
from flimfuse.core.messages import Done, Message, Ping, Setup
from flimfuse.core.wire import PRIOR, Arrays, encode, pack_groups, pack_job, unpack_groups
from flimfuse.storage.run.records import Frame

_PING_S = 0.5
_LIVE_TIMEOUT_S, _SLOW_TIMEOUT_S = 60.0, 3600.0
log = logging.getLogger(__name__)


@dataclass
class _Ticket:
    session: Session
    frame: Frame
    intensity: np.ndarray


@dataclass
class _Worker:
    credit: int
    session: Session | None = None
    tickets: dict[int, _Ticket] = field(default_factory=dict)
    busy_since: float = 0.0


class Dispatcher:
    """A worker never has more jobs than its credit, which bounds the memory at both ends."""

    def __init__(self, socket: zmq.Socket, job_timeout_s: float | None) -> None:
        self._socket, self._job_timeout_s = socket, job_timeout_s
        self.workers: dict[bytes, _Worker] = {}
        self._tickets = itertools.count()
        self._pinged = 0.0

    def send(self, peer: bytes, message: Message, arrays: Arrays | None = None) -> bool:
        """False if the peer is gone, or has stopped reading. Neither ever blocks the daemon."""
        try:
            self._socket.send_multipart([peer, *encode(message, arrays)], zmq.DONTWAIT, copy=False)
        except zmq.ZMQError:
            return False
        return True

    def welcome(self, peer: bytes, credit: int) -> None:
        if peer not in self.workers:
            self.workers[peer] = _Worker(credit)
            log.info("A worker joined.")

    def collect(self, peer: bytes, done: Done, arrays: Arrays) -> None:
        """Take a worker's answer. One that comes after the frame has gone to another worker is ignored."""
        worker = self.workers.get(peer)
        if not worker or not (ticket := worker.tickets.pop(done.ticket, None)):
            return
        worker.busy_since = time.monotonic()
        images = {name: array for name, array in arrays.items() if not name.startswith(PRIOR)}
        images.setdefault("intensity", ticket.intensity)  # sent back only if the worker moved it
        wanted = dict.fromkeys(ticket.session.recorder.recipe.outputs, (ticket.intensity.shape, np.float32))
        if done.error or {name: (image.shape, image.dtype) for name, image in images.items()} != wanted:
            ticket.session.retry(ticket.frame, done.error or "The worker's result has the wrong images.")
        else:
            ticket.session.finish(ticket.frame, Outcome(images, done.quality, unpack_groups(arrays, PRIOR)))

    def tend(self, sessions: Iterable[Session]) -> None:
        """Drop dead and hung workers, and give the others work from the first session that has any."""
        if time.monotonic() - self._pinged > _PING_S:
            self._pinged = time.monotonic()
            for peer, worker in list(self.workers.items()):
                if worker.tickets and self._pinged - worker.busy_since > self._timeout_s(worker):
                    self._drop(peer, f"The worker gave no answer in {self._timeout_s(worker):g} s.")
                elif not worker.tickets or self._pinged - worker.busy_since > _PING_S:
                    self._deliver(peer, Ping())
        for session in sessions:
            while (free := self._least_busy()) and (frame := session.next_frame()):
                self._assign(free, session, frame)

    def _least_busy(self) -> bytes | None:
        free = [peer for peer, worker in self.workers.items() if len(worker.tickets) < worker.credit]
        return min(free, key=lambda peer: len(self.workers[peer].tickets), default=None)

    def _timeout_s(self, worker: _Worker) -> float:
        live = all(ticket.session.recorder.recipe.label == "live" for ticket in worker.tickets.values())
        return self._job_timeout_s or (_LIVE_TIMEOUT_S if live else _SLOW_TIMEOUT_S)

    def _assign(self, peer: bytes, session: Session, frame: Frame) -> None:
        worker, results, number = self.workers[peer], session.writer.result_sets[-1], next(self._tickets)
        try:
            job = replace(session.writer.folder.job(frame, results), prior=session.waiting.prior(frame))
            set_up = worker.session is session or self._deliver(
                peer, Setup(recipe=results.recipe), pack_groups(job.calibrations.to_arrays())
            )
            worker.session = session
            sent = set_up and self._deliver(peer, *pack_job(number, job))
        except FlimfuseError as error:
            session.retry(frame, str(error))
            return
        if not sent:
            session.retry(frame, "", charge=False)
            return
        if not worker.tickets:
            worker.busy_since = time.monotonic()
        worker.tickets[number] = _Ticket(session, frame, job.pairs[0].intensity)

    def _deliver(self, peer: bytes, message: Message, arrays: Arrays | None = None) -> bool:
        if not (delivered := self.send(peer, message, arrays)):
            self._drop(peer, "The worker died or lost its connection.")
        return delivered

    def _drop(self, peer: bytes, problem: str) -> None:
        """Only the frame that it was working on can be to blame."""
        tickets = self.workers.pop(peer).tickets.values()
        log.log(logging.WARNING if tickets else logging.INFO, "%s", problem if tickets else "A worker left.")
        for place, ticket in enumerate(tickets):
            ticket.session.retry(ticket.frame, problem, charge=place == 0)
