"""Processing a long run on worker processes, as a daemon would, so that it can use every core.

Threads cannot: the pipeline takes many short steps, and they would spend their time passing Python's lock.
This process reads, registers and stores, which is about half of the work.
"""

import math
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import zmq

from flimfuse.acquisition.bell import Bell
from flimfuse.acquisition.dispatch import Dispatcher
from flimfuse.acquisition.jobs import Jobs
from flimfuse.acquisition.result_queue import ResultQueue
from flimfuse.acquisition.schedule import Schedule
from flimfuse.core.children import Child
from flimfuse.core.messages import Done, Ready
from flimfuse.core.parallel import THREADS
from flimfuse.core.progress import Progress
from flimfuse.core.sockets import listening, make_keys
from flimfuse.core.threads import without_library_threads
from flimfuse.core.wire import decode
from flimfuse.storage.run.writer import RunWriter

_WORKERS = min(THREADS // 2 + 1, 8)  # with more, this process could not keep them busy
_FRAME_PIXELS = 200_000  # that cost as much as a frame's own steps, whatever its size
_LEAST_PIXELS = 50_000_000  # of work, which takes longer than starting the workers


def worth_workers(writer: RunWriter, frames: int) -> bool:
    """Whether so many frames are a long stream of cubes. All but ``live`` fill the cores by themselves."""
    results = writer.result_sets[-1]
    stream = results.recipe.label == "live" and "spad" in writer.info.streams and THREADS > 1
    return stream and frames * (math.prod(results.shape) + _FRAME_PIXELS) >= _LEAST_PIXELS


def process_on_workers(
    writer: RunWriter, jobs: Jobs, schedule: Schedule, wanted: int, step: str, progress: Progress
) -> ResultQueue:
    """Work until the ``wanted`` number of frames is done, or no worker is left. The queue says which."""
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="flimfuse-", ignore_cleanup_errors=True))
        )
        make_keys(folder / "keys", [])  # or other users of this machine could join
        keys = folder / "keys" / "daemon"
        socket = stack.enter_context(listening("127.0.0.1:*", keys))
        words = "worker", "--connect", socket.getsockopt_string(zmq.LAST_ENDPOINT), "--keys", str(keys)
        children: list[Child] = []

        def start(count: int) -> None:
            while len(children) < count:
                children.append(Child(folder / f"{len(children)}.log", *words, NUMBA_NUM_THREADS="1"))
                stack.callback(children[-1].end)

        start(1)  # alone, in case it has to compile
        stack.enter_context(without_library_threads())
        bell = stack.enter_context(closing(Bell(socket)))
        queue = stack.enter_context(closing(ResultQueue(writer, jobs, schedule, 0.0, bell.ring)))
        dispatcher = stack.enter_context(closing(Dispatcher(socket, None, bell.ring)))
        while queue.wants_results and (done := queue.processed + len(queue.failures)) < wanted:
            if all(child.process.poll() is not None for child in children):
                break
            progress(step if dispatcher.workers else children[0].step(), done / wanted)
            if bell.wait(50):
                peer, *parts = socket.recv_multipart(copy=False)
                message, arrays = decode(parts, dispatcher.shared_with(peer.bytes))
                if isinstance(message, Ready):
                    dispatcher.welcome(peer.bytes, message)
                    start(_WORKERS)
                elif isinstance(message, Done):
                    dispatcher.collect(peer.bytes, message, arrays)
            queue.count_stored()
            dispatcher.tend([queue])
    if queue.error:
        raise queue.error
    return queue
