"""One run in the daemon: its recorder, and the frames that still wait for a result."""

import logging
import time
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor

from flimfuse.acquisition.backlog import Backlog
from flimfuse.acquisition.recorder import Recorder
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Outcome
from flimfuse.core.messages import RunStatus
from flimfuse.core.plan import Plan
from flimfuse.core.priors import key_spacing
from flimfuse.storage.run.records import Failure, Frame
from flimfuse.storage.run.space import check_reserve

TRIES = 3
_PREVIEW_FRAMES = 20
_STORED_AT_ONCE = 2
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
        self.waiting = Backlog(
            None if plan.preview else key_spacing(self.writer.info.interval_s, recorder.recipe)
        )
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

    def next_frame(self) -> Frame | None:
        """A frame that nobody works on."""
        disk_keeps_up = len(self._storing) <= _STORED_AT_ONCE
        return self.waiting.take() if self.wants_results and disk_keeps_up else None

    def take_in(self) -> None:
        """Queue what has been recorded since the last call, and count the results that have been stored."""
        self._count_stored()
        while self.recorder.frames:
            frame, recorded_at = self.recorder.frames.popleft()
            if self.preview:
                self.waiting.clear()
                self._shown.append(frame)
                while len(self._shown) > _PREVIEW_FRAMES and self._shown[0].index not in self._storing:
                    self.writer.discard(self._shown.popleft())
            if self.wants_results:
                self.waiting.add(frame)
                self._newest_recorded.append((frame.index, recorded_at))

    def finish(self, frame: Frame, outcome: Outcome) -> None:
        """Begin to store a result."""
        if self.wants_results and (not self.preview or frame in self._shown):
            key = self.waiting.settle(frame, outcome.prior)
            self._storing[frame.index] = self._store.submit(self._commit, frame.index, outcome, key)

    def retry(self, frame: Frame, problem: str, charge: bool = True) -> None:
        """Put a frame back, or after a few tries that it was charged with, record it as failed."""
        self._tries[frame.index] += charge
        if self._tries[frame.index] < TRIES or not self.wants_results:
            self.waiting.add(frame)
            return
        log.warning("Frame %d failed: %s", frame.index, problem)
        del self._tries[frame.index]
        self.waiting.settle(frame, {})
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
        self._store.shutdown()
        self._count_stored()
        self.writer.close()
        self.waiting.clear()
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

    def _commit(self, index: int, outcome: Outcome, key: int | None) -> float:
        check_reserve(self.writer.path, self._reserve_gb)
        self.writer.commit_result(index, outcome, key)
        return time.monotonic()

    def _count_stored(self) -> None:
        for index in [index for index, storing in self._storing.items() if storing.done()]:
            try:
                stored_at = self._storing.pop(index).result()
            except FlimfuseError as error:
                self._give_up(error)
                continue
            self._processed += 1
            self._tries.pop(index, None)
            if index > self._newest and (recorded_at := dict(self._newest_recorded).get(index)):
                self._newest, self._result_age_s = index, stored_at - recorded_at

    def _give_up(self, error: FlimfuseError) -> None:
        """Results can be redone, so what space is left goes to raw data."""
        self._error, self.wants_results = str(error), False
