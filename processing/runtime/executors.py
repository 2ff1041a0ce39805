"""Where frames are reprocessed: in this process, or on a Dask cluster."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Job, Measurement, Outcome
from flimfuse.core.parallel import THREADS
from flimfuse.core.progress import Progress, silent
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import work

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_S = 10
_MOST_IN_FLIGHT = 128


class ClusterLost(FlimfuseError):
    """No fault of a frame's: it stays to be done."""


class Engine:
    """This process. An engine that takes several runs at once has ``threads`` for them to share.

    Of the jobs under way, only one for every two cores is computed, while the others are read or stored. The
    pipeline takes many short steps, and threads that all do so spend their time passing Python's lock.
    """

    threads: ThreadPoolExecutor | None = None
    runs_at_once, is_local = 1, True

    def __init__(self) -> None:
        self._computing = threading.Semaphore(max(THREADS // 2, 1))

    def width(self, recipe: Recipe, frames: int) -> int:
        """How many jobs to keep under way. All but ``live`` fill the cores with one."""
        return THREADS + 2 if recipe.label == "live" and frames > 1 else 1

    def work(self, job: Job, recipe: Recipe, progress: Progress = silent) -> Measurement | Outcome:
        with self._computing:
            return work(job, recipe, progress)


class _Cluster(Engine):
    """Frames travel with their jobs, so the workers need not see the run's folder."""

    threads: ThreadPoolExecutor
    is_local = False

    def __init__(self, client: "Client", width: int) -> None:
        self._client, self.runs_at_once, self._version = client, width, version("flimfuse")
        self.threads = ThreadPoolExecutor(width)  # which bounds the frames in memory

    def width(self, recipe: Recipe, frames: int) -> int:
        return self.runs_at_once

    def work(self, job: Job, recipe: Recipe, progress: Progress = silent) -> Measurement | Outcome:
        from distributed import KilledWorker

        try:
            return self._client.submit(_on_worker, job, recipe, self._version, pure=False).result()
        except KilledWorker:
            raise FlimfuseError("Several workers died on this frame. Do they have enough memory?") from None
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise ClusterLost(
                    "The cluster was lost. The same command resumes where it stopped."
                ) from error
            raise


@contextmanager
def cluster(address: str, progress: Progress = silent) -> Iterator[Engine]:
    """The Dask cluster whose scheduler is at ``address``, once it has a worker. It must be trusted."""
    try:
        import dask
        import distributed
    except ImportError:
        raise FlimfuseError("A cluster needs Dask: pip install 'flimfuse[cluster]'.") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    limits = {
        "distributed.admin.large-graph-warning-threshold": "100GB",
        "distributed.comm.timeouts.connect": _CONNECT_S,
    }
    with dask.config.set(limits):
        try:
            client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FlimfuseError(f"No Dask scheduler answers at {address}: {error}") from None
        with client:
            while not (threads := sum(client.nthreads().values())):
                progress("Waiting for the cluster's first worker", 0.0)
                time.sleep(0.2)
            engine = _Cluster(client, min(2 * threads, _MOST_IN_FLIGHT))
            try:
                yield engine
            finally:
                engine.threads.shutdown(wait=False, cancel_futures=True)


def _on_worker(job: Job, recipe: Recipe, wanted: str) -> Measurement | Outcome:
    if (own := version("flimfuse")) != wanted:
        raise ClusterLost(f"A worker has flimfuse {own}, and this machine {wanted}. Install the same on all.")
    return work(job, recipe)
