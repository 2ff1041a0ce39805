"""One run's frames on their way through workers: their tasks, their tries, and storing their results."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from flimfuse.acquisition.jobs import Jobs
from flimfuse.acquisition.results import commit_failure, commit_outcome
from flimfuse.acquisition.schedule import Schedule, Task
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Arrays, Job, Outcome
from flimfuse.core.job_wire import unpack_measurement, unpack_outcome
from flimfuse.core.messages import Done
from flimfuse.core.parallel import THREADS
from flimfuse.core.recipe import Recipe
from flimfuse.storage.run.records import Failure
from flimfuse.storage.run.space import check_reserve
from flimfuse.storage.run.writer import RunWriter

TRIES = 3
_STORED_AT_ONCE = min(max(THREADS // 2, 3), 8)
log = logging.getLogger(__name__)


class ResultQueue:
    """What a ``Dispatcher`` takes its tasks from. ``wake`` is called, on any thread, once a result is stored.

    It stops with an ``error`` if one cannot be, or if that would leave less than ``reserve_gb``.
    """

    def __init__(
        self,
        writer: RunWriter,
        jobs: Jobs | None,
        schedule: Schedule,
        reserve_gb: float,
        wake: Callable[..., None],
    ) -> None:
        self.writer, self._jobs, self._schedule = writer, jobs, schedule
        self._reserve_gb, self._wake = reserve_gb, wake
        self.wants_results, self.processed = jobs is not None, 0
        self.failures: list[Failure] = []
        self.error: Exception | None = None
        self._store = ThreadPoolExecutor(_STORED_AT_ONCE, "store")
        self._storing: dict[int, Future[float]] = {}
        self._tries: Counter[int] = Counter()

    @property
    def recipe(self) -> Recipe:
        return self.writer.result_sets[-1].recipe

    @property
    def takes_more(self) -> bool:
        """As long as the disk keeps up with the results."""
        return self.wants_results and len(self._storing) <= _STORED_AT_ONCE

    def next_task(self) -> Task | None:
        """Work that nobody has."""
        return self._schedule.take() if self.takes_more else None

    def job(self, task: Task) -> Job:
        """Read and register a task's frame, on any thread."""
        assert self._jobs
        return self._jobs.of(task)

    def answer(self, task: Task, job: Job, done: Done, arrays: Arrays) -> None:
        """Take a worker's measurement, or begin to store its result."""
        if done.error:
            self.retry(task, done.error)
        elif not task.reconstruct:
            self._schedule.measured(task.link, unpack_measurement(done, arrays))
        else:
            self._finish(task, unpack_outcome(done, arrays, job), job.pairs[0].intensity.shape)

    def retry(self, task: Task, problem: str, charge: bool = True) -> None:
        """Put a task back, or after a few tries that it was charged with, record its frame as failed."""
        index = task.link.frame.index
        self._tries[index] += charge
        if self._tries[index] < TRIES:
            self._schedule.put_back(task)
            return
        del self._tries[index]
        if self.wants_results and not task.link.settled:
            log.warning("Frame %d failed: %s", index, problem)
            try:
                self.failures.append(commit_failure(self.writer, task, problem))
            except FlimfuseError as error:
                self._give_up(error)
        self._schedule.close(task)

    def count_stored(self) -> dict[int, float]:
        """The frames whose results have been stored since the last call, and when."""
        stored = {}
        for index in [index for index, storing in self._storing.items() if storing.done()]:
            try:
                stored[index] = self._storing.pop(index).result()
            except Exception as error:  # a recording goes on, whatever it was
                self._give_up(error)
            self._tries.pop(index, None)
        self.processed += len(stored)
        return stored

    def close(self) -> None:
        """Wait for the results that are being stored, and let go of all else."""
        self.wants_results = False
        self._store.shutdown()
        self.count_stored()
        self._jobs, self._schedule = None, Schedule(None, True)

    def _finish(self, task: Task, outcome: Outcome, shape: tuple[int, ...]) -> None:
        wanted = dict.fromkeys(self.recipe.outputs, (shape, np.float32))
        if {name: (image.shape, image.dtype) for name, image in outcome.images.items()} != wanted:
            self.retry(task, "The worker's result has the wrong images.")
            return
        memory = outcome.passed_on
        if self.wants_results and not task.link.settled:
            self._storing[task.link.frame.index] = self._store.submit(self._commit, task, outcome)
            self._storing[task.link.frame.index].add_done_callback(self._wake)
        self._schedule.close(task, memory)

    def _commit(self, task: Task, outcome: Outcome) -> float:
        check_reserve(self.writer.path, self._reserve_gb)
        commit_outcome(self.writer, task, outcome)
        return time.monotonic()

    def _give_up(self, error: Exception) -> None:
        """Results can be redone, so what space is left goes to raw data."""
        self.error, self.wants_results = error, False
