"""The process that turns the daemon's pairs into results."""

import logging
import time
from pathlib import Path

import zmq

from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.job import ArrayGroups, Arrays, Calibrations, Job
from flimfuse.core.job_wire import JOB_FORMAT, pack_result, unpack_groups, unpack_job
from flimfuse.core.messages import Done, Message, Ready, Refusal, Setup, Welcome, Work
from flimfuse.core.recipe import Recipe
from flimfuse.core.shared_memory import SharedMemory
from flimfuse.core.sockets import connected
from flimfuse.core.threads import tune_for_streaming
from flimfuse.core.wire import decode, encode
from flimfuse.processing.pipeline import warm_up, work

CREDIT = 2  # one job in hand, and the next on its way
_HELLO_S = 0.25
log = logging.getLogger(__name__)


def run_worker(address: str, keys: Path | None = None) -> None:
    """Work for the daemon at ``address`` until the process ends, waiting whenever the daemon is away."""
    with connected(address, keys) as socket:
        set_up_process()
        log.info("Ready to work for %s", address)
        recipe, calibrations, greeted = Recipe(), Calibrations(), 0.0
        held: ArrayGroups = {}
        ready, shared = Ready(credit=CREDIT, job_format=JOB_FORMAT), None
        while True:
            if not socket.poll(50):
                if time.monotonic() - greeted > _HELLO_S and _send(socket, ready):
                    greeted = time.monotonic()
                continue
            message, arrays = decode(socket.recv_multipart(copy=False), shared)
            if isinstance(message, Welcome):
                shared = SharedMemory.attach(message.shared_memory or "", CREDIT)
                _send(socket, ready := ready.changed(shared_memory=shared and shared.name))
            elif isinstance(message, Setup):
                recipe, calibrations = message.recipe, Calibrations.from_arrays(unpack_groups(arrays))
                held = held if message.same_run else {}
            elif isinstance(message, Work):
                job = unpack_job(message, arrays, calibrations, held)
                _send(socket, *_answer(message.ticket, job, recipe), shared)
            elif isinstance(message, Refusal):
                raise FlimfuseError(f"The daemon refused this worker: {message.error}")


def set_up_process() -> None:
    """Get ready for the first frame of a stream."""
    warm_up()
    tune_for_streaming()


def _answer(ticket: int, job: Job, recipe: Recipe) -> tuple[Done, Arrays]:
    try:
        return pack_result(ticket, job, work(job, recipe))
    except Exception as error:  # one bad frame must not cost the others their worker
        problem = describe(error)
        log.warning("A frame failed: %s", problem)
        return Done(ticket=ticket, error=problem[:2000]), {}


def _send(
    socket: zmq.Socket, message: Message, arrays: Arrays | None = None, shared: SharedMemory | None = None
) -> bool:
    """False if the daemon is away. It hands out again whatever it did not get back."""
    try:
        socket.send_multipart(encode(message, arrays, shared), zmq.DONTWAIT, copy=False)
    except zmq.Again:
        return False
    if shared:
        shared.move_on()
    return True
