"""The process that turns the daemon's pairs into results."""

import logging
import math
import time
from pathlib import Path

import zmq

from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.job import Calibrations
from flimfuse.core.messages import Done, Message, Ready, Refusal, Setup, Work
from flimfuse.core.settings import Recipe
from flimfuse.core.sockets import connected
from flimfuse.core.threads import tune_for_streaming
from flimfuse.core.wire import PRIOR, Arrays, decode, encode, pack_groups, unpack_groups, unpack_job
from flimfuse.processing.pipeline import reconstruct, warm_up

CREDIT = 2  # one frame in hand, and the next on its way
_HELLO_S = 0.25
log = logging.getLogger(__name__)


def run_worker(address: str, keys: Path | None = None) -> None:
    """Work for the daemon at ``address`` until the process ends, waiting whenever the daemon is away."""
    with connected(address, keys) as socket:
        set_up_process()
        log.info("Ready to work for %s", address)
        setup, greeted = (Recipe(), Calibrations()), 0.0
        while True:
            if not socket.poll(50):
                if time.monotonic() - greeted > _HELLO_S and _send(socket, Ready(credit=CREDIT)):
                    greeted = time.monotonic()
                continue
            message, arrays = decode(socket.recv_multipart(copy=False))
            if isinstance(message, Setup):
                setup = message.recipe, Calibrations.from_arrays(unpack_groups(arrays))
            elif isinstance(message, Work):
                _send(socket, *_work(message, arrays, *setup))
            elif isinstance(message, Refusal):
                raise FlimfuseError(f"The daemon refused this worker: {message.error}")


def set_up_process() -> None:
    """Get ready for the first frame of a stream."""
    tune_for_streaming()
    warm_up()


def _work(work: Work, arrays: Arrays, recipe: Recipe, calibrations: Calibrations) -> tuple[Done, Arrays]:
    try:
        job = unpack_job(work, arrays, calibrations)
        outcome = reconstruct(job, recipe)
    except Exception as error:  # one bad frame must not cost the others their worker
        problem = describe(error)
        log.warning("A frame failed: %s", problem)
        return Done(ticket=work.ticket, error=problem[:2000]), {}
    quality = {name: value for name, value in outcome.quality.items() if math.isfinite(value)}
    images = {name: image for name, image in outcome.images.items() if image is not job.pairs[0].intensity}
    learnt = {} if job.prior else pack_groups(outcome.prior, PRIOR)
    return Done(ticket=work.ticket, quality=quality), images | learnt


def _send(socket: zmq.Socket, message: Message, arrays: Arrays | None = None) -> bool:
    """False if the daemon is away. It hands out again whatever it did not get back."""
    try:
        socket.send_multipart(encode(message, arrays), zmq.DONTWAIT, copy=False)
    except zmq.Again:
        return False
    return True
