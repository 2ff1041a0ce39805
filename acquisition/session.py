"""One run in the daemon: its recorder, and the frames that still wait for a result."""

import logging
from collections import deque
from collections.abc import Callable

from flimfuse.acquisition.jobs import Jobs
from flimfuse.acquisition.recorder import Recorder
from flimfuse.acquisition.result_queue import ResultQueue
from flimfuse.acquisition.schedule import Schedule, Task
from flimfuse.acquisition.streams import FrameLink
from flimfuse.core.errors import describe
from flimfuse.core.job import Arrays, Job
from flimfuse.core.messages import Done, RunStatus
from flimfuse.core.plan import Plan
from flimfuse.storage.run.records import Frame
from flimfuse.storage.run.space import room_s

_PREVIEW_FRAMES = 20
_PREVIEW_UNDER_WAY = 4
log = logging.getLogger(__name__)


class Session(ResultQueue):
    """The run on disk is the queue: only the frames' records, and some measurements, are held here.

    A preview skips the frames that the workers have no time for.
    """

    def __init__(self, recorder: Recorder, plan: Plan, reserve_gb: float, wake: Callable[..., None]) -> None:
        recorder.on_frame, sets = wake, recorder.writer.result_sets
        jobs = Jobs(recorder.recent, sets[-1]) if plan.process and sets else None
        schedule = jobs.schedule(True, not plan.preview) if jobs else Schedule(None, True)
        super().__init__(recorder.writer, jobs, schedule, reserve_gb, wake)
        self.recorder, self.preview, self.closed = recorder, plan.preview, False
        self._with_results = self.wants_results
        self._shown: deque[Frame] = deque()
        self._previewed: dict[int, FrameLink] = {}
        self._newest = -1
        self._newest_recorded: deque[tuple[int, float]] = deque(maxlen=300)
        self._result_age_s: float | None = None

    @property
    def recording(self) -> bool:
        return self.recorder.is_alive()

    @property
    def backlog(self) -> int:
        return 0 if self.preview else self.recorder.stored - self.processed - len(self.failures)

    def next_task(self) -> Task | None:
        if (task := super().next_task()) or not (self._shown and self.takes_more):
            return task
        newest = self._shown[-1]
        under_way = sum(not link.settled for link in self._previewed.values())
        if newest.index not in self._previewed and under_way < _PREVIEW_UNDER_WAY:
            self._previewed[newest.index] = self._schedule.add(newest)
        return self._schedule.take()

    def take_in(self) -> None:
        """Queue what has been recorded since the last call, and count the results that have been stored."""
        for index, stored_at in self.count_stored().items():
            if index > self._newest and (recorded_at := dict(self._newest_recorded).get(index)):
                self._newest, self._result_age_s = index, stored_at - recorded_at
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
        self.recorder.recent.forget(task.link.frame)  # it is registered and fitted by now
        super().answer(task, job, done, arrays)

    def make_room(self) -> None:
        """For a newer run, so that only one holds the measurements of a backlog."""
        self._schedule.forget_measurements()

    def close_if_done(self) -> None:
        if self.closed or self.recording or (self.wants_results and self.backlog):
            return
        self.closed = True
        self.close()
        self.writer.close()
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
        failure = self.failures[-1] if self.failures else None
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
            processed=self.processed,
            failed=len(self.failures),
            backlog=self.backlog,
            recording_s=recorder.recording_s,
            result_age_s=self._result_age_s,
            problem=f"Frame {failure.frame} failed: {failure.error}" if failure else recorder.problem,
            withheld=self.writer.info.withheld,
            error=recorder.error or (describe(self.error) if self.error else None),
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
