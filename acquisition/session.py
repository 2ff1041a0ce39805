"""One run in the daemon: its recorder, and the frames that still wait for a result."""

import logging
import time
from collections import Counter, deque

from flimfuse.acquisition.recorder import Recorder
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Outcome
from flimfuse.core.messages import RunStatus
from flimfuse.core.plan import Plan
from flimfuse.storage.records import Failure, Frame
from flimfuse.storage.space import check_reserve

TRIES = 3
_PREVIEW_FRAMES = 20
log = logging.getLogger(__name__)


class Session:
    """The run on disk is the queue: only the frames' records are held here."""

    def __init__(self, recorder: Recorder, plan: Plan, reserve_gb: float) -> None:
        self.recorder, self.writer = recorder, recorder.writer
        self.wants_results = plan.process and bool(self.writer.result_sets)
        self.preview = plan.preview
        self._shown: deque[Frame] = deque()
        self.closed = False
        self._reserve_gb = reserve_gb
        self._waiting: list[Frame] = []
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

    def next_frame(self) -> Frame | None:
        """The newest frame that nobody works on: the display stays live, and the backlog fills in behind."""
        return self._waiting.pop() if self._waiting and self.wants_results else None

    def take_in(self) -> None:
        """Queue what has been recorded since the last call."""
        while self.recorder.frames:
            frame, recorded_at = self.recorder.frames.popleft()
            if self.preview:
                self._waiting.clear()
                self._shown.append(frame)
                if len(self._shown) > _PREVIEW_FRAMES:
                    self.writer.discard(self._shown.popleft())
            if self.wants_results:
                self._waiting.append(frame)
                self._newest_recorded.append((frame.index, recorded_at))

    def finish(self, frame: Frame, outcome: Outcome) -> None:
        if not self.wants_results or (self.preview and frame not in self._shown):
            return
        try:
            check_reserve(self.writer.path, self._reserve_gb)
            self.writer.commit_result(frame.index, outcome)
        except FlimfuseError as error:
            self._give_up(error)
            return
        self._processed += 1
        self._tries.pop(frame.index, None)
        if frame.index > self._newest and (recorded_at := dict(self._newest_recorded).get(frame.index)):
            self._newest, self._result_age_s = frame.index, time.monotonic() - recorded_at

    def retry(self, frame: Frame, problem: str, charge: bool = True) -> None:
        """Put a frame back, or after a few tries that it was charged with, record it as failed."""
        self._tries[frame.index] += charge
        if self._tries[frame.index] < TRIES or not self.wants_results:
            self._waiting.append(frame)
            return
        log.warning("Frame %d failed: %s", frame.index, problem)
        del self._tries[frame.index]
        try:
            self.writer.commit(
                Failure(set=self.writer.result_sets[-1].number, frame=frame.index, error=problem)
            )
        except FlimfuseError as error:
            self._give_up(error)
            return
        self._failed += 1
        self._problem = f"Frame {frame.index} failed: {problem}"

    def close_if_done(self) -> None:
        if self.closed or self.recording or (self.wants_results and self.backlog):
            return
        self.wants_results, self.closed = False, True
        self.writer.close()
        self._waiting.clear()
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
        )

    def _give_up(self, error: FlimfuseError) -> None:
        """Results can be redone, so what space is left goes to raw data."""
        self._error, self.wants_results = str(error), False
