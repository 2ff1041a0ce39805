"""Handing jobs to workers, which come and go, and hold nothing that matters.

Jobs are read, registered and packed on a thread of their own, so the control loop only sends them.
"""

import itertools
import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import zmq

from flimfuse.acquisition.result_queue import ResultQueue
from flimfuse.acquisition.schedule import Task
from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.holdings import Holdings
from flimfuse.core.job import Arrays, Job
from flimfuse.core.job_wire import JOB_FORMAT, PackedJob, pack_groups, pack_job
from flimfuse.core.messages import Done, Message, Ping, Ready, Setup, Welcome, Work
from flimfuse.core.parallel import THREADS
from flimfuse.core.shared_memory import SharedMemory
from flimfuse.core.wire import encode

_PING_S = 0.5
_LIVE_TIMEOUT_S, _SLOW_TIMEOUT_S = 60.0, 3600.0
log = logging.getLogger(__name__)


@dataclass
class _Ticket:
    queue: ResultQueue
    task: Task
    packed: Future[tuple[Job, PackedJob]]
    sent: bool = False


@dataclass
class _Worker:
    """It has the calibrations of one ``channel`` of the ``queue``, and may have ``attached`` the memory."""

    credit: int
    memory: SharedMemory | None
    attached: bool = False
    queue: ResultQueue | None = None
    channel: int = 0
    holdings: Holdings = field(default_factory=Holdings)
    tickets: dict[int, _Ticket] = field(default_factory=dict)
    busy_since: float = 0.0


class Dispatcher:
    """A worker never has more jobs than its credit, which bounds the memory at both ends."""

    def __init__(self, socket: zmq.Socket, job_timeout_s: float | None, wake: Callable[..., None]) -> None:
        self._socket, self._job_timeout_s, self._wake = socket, job_timeout_s, wake
        self.workers: dict[bytes, _Worker] = {}
        self._tickets = itertools.count()
        self._packing = ThreadPoolExecutor(max(THREADS // 2, 2), "pack")
        self._pinged = 0.0

    def close(self) -> None:
        self._packing.shutdown(cancel_futures=True)

    def send(self, peer: bytes, message: Message, arrays: Arrays | None = None) -> bool:
        """False if the peer is gone, or has stopped reading. Neither ever blocks the daemon."""
        shared = self.shared_with(peer) if isinstance(message, Work) else None
        try:
            self._socket.send_multipart([peer, *encode(message, arrays, shared)], zmq.DONTWAIT, copy=False)
        except zmq.ZMQError:
            return False
        if shared:
            shared.move_on()
        return True

    def shared_with(self, peer: bytes) -> SharedMemory | None:
        worker = self.workers.get(peer)
        return worker.memory if worker and worker.attached else None

    def welcome(self, peer: bytes, ready: Ready) -> None:
        if ready.job_format != JOB_FORMAT:
            raise FlimfuseError(
                "It is of another release than the daemon. Install the same flimfuse on both."
            )
        if worker := self.workers.get(peer):
            worker.attached = bool(worker.memory and worker.memory.name == ready.shared_memory)
            return
        memory = SharedMemory.create(ready.credit)
        self.workers[peer] = _Worker(ready.credit, memory)
        log.info("A worker joined.")
        self._deliver(peer, Welcome(shared_memory=memory.name if memory else None))

    def collect(self, peer: bytes, done: Done, arrays: Arrays) -> None:
        """Take a worker's answer. One that comes after the task has gone to another worker is ignored."""
        worker = self.workers.get(peer)
        if worker and (ticket := worker.tickets.get(done.ticket)) and ticket.sent:
            del worker.tickets[done.ticket]
            worker.busy_since = time.monotonic()
            ticket.queue.answer(ticket.task, ticket.packed.result()[0], done, arrays)

    def tend(self, queues: Iterable[ResultQueue]) -> None:
        """Drop dead and hung workers, and give the others work from the first queue that has any."""
        if time.monotonic() - self._pinged > _PING_S:
            self._pinged = time.monotonic()
            for peer, worker in list(self.workers.items()):
                busy_s, timeout_s = self._pinged - worker.busy_since, self._timeout_s(worker)
                if any(ticket.sent for ticket in worker.tickets.values()) and busy_s > timeout_s:
                    self._drop(peer, f"The worker gave no answer in {timeout_s:g} s.")
                elif not worker.tickets or busy_s > _PING_S:
                    self._deliver(peer, Ping())
        for queue in queues:
            while (free := self._least_busy()) and (task := queue.next_task()):
                number = next(self._tickets)
                packed = self._packing.submit(_pack, number, queue, task)
                packed.add_done_callback(self._wake)
                free.tickets[number] = _Ticket(queue, task, packed)
        for peer, worker in list(self.workers.items()):
            for number, ticket in list(worker.tickets.items()):
                if not ticket.sent and ticket.packed.done() and peer in self.workers:
                    self._hand_over(peer, worker, number)

    def _least_busy(self) -> _Worker | None:
        free = [worker for worker in self.workers.values() if len(worker.tickets) < worker.credit]
        return min(free, key=lambda worker: len(worker.tickets), default=None)

    def _timeout_s(self, worker: _Worker) -> float:
        live = all(ticket.queue.recipe.label == "live" for ticket in worker.tickets.values())
        return self._job_timeout_s or (_LIVE_TIMEOUT_S if live else _SLOW_TIMEOUT_S)

    def _hand_over(self, peer: bytes, worker: _Worker, number: int) -> None:
        ticket = worker.tickets[number]
        try:
            job, packed = ticket.packed.result()
            channel, same_run = ticket.task.link.frame.registration, worker.queue is ticket.queue
            if not (same_run and worker.channel == channel):
                setup = Setup(recipe=ticket.queue.recipe, same_run=same_run)
                if not self._deliver(peer, setup, pack_groups(job.calibrations.to_arrays())):
                    return
                worker.queue, worker.channel = ticket.queue, channel
                worker.holdings = worker.holdings if same_run else Holdings()
            work, arrays, holdings = packed.sent_to(worker.holdings)
            if not self._deliver(peer, work, arrays):
                return
        except Exception as error:  # whatever is wrong with one frame, the recording goes on
            del worker.tickets[number]
            ticket.queue.retry(ticket.task, describe(error))
            return
        if not any(other.sent for other in worker.tickets.values()):
            worker.busy_since = time.monotonic()
        ticket.sent, worker.holdings = True, holdings
        worker.tickets[number] = worker.tickets.pop(number)  # so that they are in the order sent

    def _deliver(self, peer: bytes, message: Message, arrays: Arrays | None = None) -> bool:
        if not (delivered := self.send(peer, message, arrays)):
            self._drop(peer, "The worker died or lost its connection.")
        return delivered

    def _drop(self, peer: bytes, problem: str) -> None:
        """Only the job that it was working on can be to blame."""
        tickets = self.workers.pop(peer).tickets.values()
        blamed = next((ticket for ticket in tickets if ticket.sent), None)
        log.log(logging.WARNING if blamed else logging.INFO, "%s", problem if blamed else "A worker left.")
        for ticket in tickets:
            ticket.queue.retry(ticket.task, problem, charge=ticket is blamed)


def _pack(number: int, queue: ResultQueue, task: Task) -> tuple[Job, PackedJob]:
    job = queue.job(task)
    return job, pack_job(number, job)
