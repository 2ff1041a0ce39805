"""One run in the daemon: its recorder, and the frames that still wait for a result."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from flimfuse.acquisition.jobs import Jobs
from flimfuse.acquisition.recorder import Recorder
from flimfuse.acquisition.results import commit_failure, commit_outcome
from flimfuse.acquisition.schedule import Schedule, Task
from flimfuse.acquisition.streams import FrameLink
from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.job import Arrays, Job, Outcome
from flimfuse.core.job_wire import unpack_measurement, unpack_outcome
from flimfuse.core.messages import Done, RunStatus
from flimfuse.core.plan import Plan
from flimfuse.storage.run.records import Frame
from flimfuse.storage.run.space import check_reserve, room_s

TRIES = 3
_PREVIEW_FRAMES = 20
_PREVIEW_UNDER_WAY = 4
_STORED_AT_ONCE = 2
log = logging.getLogger(__name__)


class Session:
    """The run on disk is the queue: only the frames' records, and some measurements, are held here.

    A preview skips the frames that the workers have no time for.
    """

    def __init__(self, recorder: Recorder, plan: Plan, reserve_gb: float, wake: Callable[..., None]) -> None:
        self._wake = recorder.on_frame = wake
        self.recorder, self.writer = recorder, recorder.writer
        self.wants_results = self._with_results = plan.process and bool(self.writer.result_sets)
        self.preview = plan.preview
        self._shown: deque[Frame] = deque()
        self._previewed: dict[int, FrameLink] = {}
        self.closed = False
        self._reserve_gb = reserve_gb
        self._jobs = Jobs(recorder.recent, self.writer.result_sets[-1]) if self.wants_results else None
        self._schedule = self._jobs.schedule(True, not plan.preview) if self._jobs else Schedule(None, True)
        self._store = ThreadPoolExecutor(_STORED_AT_ONCE, "store")
        self._storing: dict[int, Future[float]] = {}
        self._tries: Counter[int] = Counter()
        self._processed = self._failed = 0
        self._newest = -1
        self._newest_recorded: deque[tuple[int, float]] = deque(maxlen=300)
        self._result_age_s: float | None = None
        self._problem: str | None = None
        self._error: str | None = None

    @property
    def recording(self) -> bool:
        return self.recorder.is_alive()

    @property
    def backlog(self) -> int:
        return 0 if self.preview else self.recorder.stored - self._processed - self._failed

    def next_task(self) -> Task | None:
        """Work that nobody has, as long as the disk keeps up with the results."""
        if not self.wants_results or len(self._storing) > _STORED_AT_ONCE:
            return None
        if (task := self._schedule.take()) or not self._shown:
            return task
        newest = self._shown[-1]
        under_way = sum(not link.settled for link in self._previewed.values())
        if newest.index not in self._previewed and under_way < _PREVIEW_UNDER_WAY:
            self._previewed[newest.index] = self._schedule.add(newest)
        return self._schedule.take()

    def job(self, task: Task) -> Job:
        """Read and register a task's frame, on any thread."""
        assert self._jobs
        return self._jobs.of(task)

    def take_in(self) -> None:
        """Queue what has been recorded since the last call, and count the results that have been stored."""
        self._count_stored()
        ended = not self.recording
        while self.recorder.frames:
            frame, recorded_at = self.recorder.frames.popleft()
            self._newest_recorded.append((frame.index, recorded_at))
            if self.preview:
                self._show(frame)
            elif self.wants_results:
                self._schedule.add(frame)
            else:
                self.recorder.recent.forget(frame)
        if ended:
            self._schedule.end()

    def answer(self, task: Task, job: Job, done: Done, arrays: Arrays) -> None:
        """Take a worker's measurement, or begin to store its result."""
        if done.error:
            self.retry(task, done.error)
        elif not task.reconstruct:
            self._schedule.measured(task.link, unpack_measurement(done, arrays))
        else:
            self._finish(
                task, unpack_outcome(done, arrays, job.pairs[0].intensity), job.pairs[0].intensity.shape
            )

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
                commit_failure(self.writer, task, problem)
                self._failed += 1
                self._problem = f"Frame {index} failed: {problem}"
            except FlimfuseError as error:
                self._give_up(error)
        self._schedule.close(task)

    def close_if_done(self) -> None:
        if self.closed or self.recording or (self.wants_results and self.backlog):
            return
        self.wants_results, self.closed = False, True
        self._store.shutdown()
        self._count_stored()
        self.writer.close()
        self._jobs, self._schedule = None, Schedule(None, True)
        self.recorder.recent.clear()
        self.recorder.frames.clear()
        status = self.status()
        log.info(
            "Closed %s: %d stored, %d dropped, %d processed.",
            status.path,
            status.stored,
            status.dropped,
            status.processed,
        )
        if status.error:
            log.error("%s", status.error)

    def status(self) -> RunStatus:
        recorder, recording = self.recorder, self.recording or not (self.wants_results or self.closed)
        stored, dropped = recorder.stored, recorder.dropped
        idle = "closed" if self.closed else "processing"
        frame_mb = self.writer.frame_mb(self._with_results) if stored else None
        fps = 1 / (self.writer.info.interval_s or max(recorder.recording_s, 1e-3) / max(stored, 1))
        return RunStatus(
            path=str(self.writer.path),
            state=("paused" if recorder.paused.is_set() else "recording") if recording else idle,
            preview=self.preview,
            planned=recorder.planned,
            acquired=stored + dropped,
            stored=stored,
            dropped=dropped,
            processed=self._processed,
            failed=self._failed,
            backlog=self.backlog,
            recording_s=recorder.recording_s,
            result_age_s=self._result_age_s,
            problem=self._problem or recorder.problem,
            withheld=self.writer.info.withheld,
            error=recorder.error or self._error,
            frame_mb=frame_mb,
            room_s=room_s(self.writer.path, self._reserve_gb, frame_mb * fps) if frame_mb else None,
        )

    def _show(self, frame: Frame) -> None:
        """A preview keeps only its latest frames."""
        self._shown.append(frame)
        while len(self._shown) > _PREVIEW_FRAMES and self._shown[0].index not in self._storing:
            self.writer.discard(gone := self._shown.popleft())
            self.recorder.recent.forget(gone)
            if link := self._previewed.pop(gone.index, None):
                self._schedule.settle(link)

    def _finish(self, task: Task, outcome: Outcome, shape: tuple[int, ...]) -> None:
        wanted = dict.fromkeys(self.recorder.recipe.outputs, (shape, np.float32))
        if {name: (image.shape, image.dtype) for name, image in outcome.images.items()} != wanted:
            self.retry(task, "The worker's result has the wrong images.")
            return
        if self.wants_results and not task.link.settled:
            self._storing[task.link.frame.index] = self._store.submit(self._commit, task, outcome)
            self._storing[task.link.frame.index].add_done_callback(self._wake)
        self.recorder.recent.forget(task.link.frame)
        self._schedule.close(task)

    def _commit(self, task: Task, outcome: Outcome) -> float:
        check_reserve(self.writer.path, self._reserve_gb)
        commit_outcome(self.writer, task, outcome)
        return time.monotonic()

    def _count_stored(self) -> None:
        for index in [index for index, storing in self._storing.items() if storing.done()]:
            try:
                stored_at = self._storing.pop(index).result()
            except Exception as error:  # the recording goes on, whatever it was
                self._give_up(error)
                continue
            self._processed += 1
            self._tries.pop(index, None)
            if index > self._newest and (recorded_at := dict(self._newest_recorded).get(index)):
                self._newest, self._result_age_s = index, stored_at - recorded_at

    def _give_up(self, error: Exception) -> None:
        """Results can be redone, so what space is left goes to raw data."""
        self._error, self.wants_results = describe(error), False
