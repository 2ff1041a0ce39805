"""An open run, for any number of threads. It only ever reads, and holds no lock on the run."""

import math
import threading
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.previews import is_preview
from flimfuse.export.stacks import Stacks
from flimfuse.runs.manage_listing import run_state
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.storage.run.lock import is_locked
from flimfuse.storage.run.reader import Run, StoredFrame
from flimfuse.storage.run.records import Failure, Record, Removed, Result, ResultSet

if TYPE_CHECKING:
    from flimfuse.runs.inspection import Inspection

_INSPECTIONS_KEPT, _COURSES_KEPT = 2, 20
_SEARCHED_FOR_A_RESULT = 2000
_END_BYTES = 512  # enough to hold a record's checksum
_BEHIND_FRAMES = 10  # a service that keeps up has fewer than this under way
_AT_WORK_S = 5.0  # since the last result, for workers to count as busy


class Gone(FlimfuseError):
    """What was asked about is no longer there, through no fault. The page has nothing to report."""


def is_missing(error: Exception) -> bool:
    """Whether it is about a file that is not there."""
    return isinstance(error, FileNotFoundError) or str(error).endswith("is missing.")


class _CountedRun(Run):
    """Counts the records that change what a frame shows."""

    def __init__(self, path: Path) -> None:
        self.outcomes: Counter[int] = Counter()
        self.sets_changed, self.last_result_at = 0, -math.inf
        super().__init__(path)

    def note(self, record: Record) -> None:
        super().note(record)
        if isinstance(record, Result | Failure):
            self.outcomes[record.frame] += 1
            self.last_result_at = time.monotonic()
        elif isinstance(record, ResultSet | Removed):
            self.sets_changed += 1
            self.outcomes.clear()


class Shown:
    """``writing`` says whether a daemon or ``process`` is at work on the run.

    ``analysing`` is held for every refit, so that one runs at a time.
    """

    def __init__(self, path: Path) -> None:
        self.run = _CountedRun(path.expanduser().absolute())
        self.stacks = Stacks(self.run)
        self.key = str(self.run.path)
        self.plan: dict[str, Any] = self.run.info.settings.get("plan", {})
        self.preview = is_preview(self.run)
        self.writing = is_locked(self.run.path)
        self.analysing, self.tracing = threading.Lock(), threading.Lock()
        self.courses: LRUCache[tuple, dict[str, Any]] = LRUCache(_COURSES_KEPT)
        self.cells: dict[tuple, Any] = {}
        self._opened, self._ends = time.time_ns(), self._journals_ends()
        self._state: tuple[object, str] = None, ""
        self._lock = threading.Lock()
        self._inspections: LRUCache[str, Inspection] = LRUCache(_INSPECTIONS_KEPT)

    def refresh(self) -> None:
        with self._lock:
            before = self.version
            self.run.refresh()
            self.stacks.take_in()
            if self.version != before:
                self.writing, self._ends = True, self._journals_ends()

    def state(self) -> str:
        """As in ``flimfuse runs``. Trying a free lock could turn a writer away, so it is not repeated."""
        with self._lock:
            self.writing = self.writing and is_locked(self.run.path)
            if self._state[0] != (now := (self.version, self.writing)):
                self._state = now, run_state(self.run)
            return self._state[1]

    @property
    def version(self) -> str:
        return f"{self._opened}/{self.run.journal.offset}"

    @property
    def edition(self) -> str:
        """Changes whenever all the results do."""
        return f"{self._opened}/{self.run.sets_changed}"

    @property
    def replaced(self) -> bool:
        """Whether another run, or an earlier copy, has taken this one's path."""
        with self._lock:
            return self._journals_ends() != self._ends

    @property
    def behind(self) -> bool:
        """Whether workers are busy with a backlog, so that they need every core."""
        at_work = self.writing and time.monotonic() - self.run.last_result_at < _AT_WORK_S
        waiting = len(self.run) - len(self.run.outcomes)
        return at_work and waiting > _BEHIND_FRAMES and not self.preview

    def frame(self, index: int) -> StoredFrame:
        return self.run[index]

    def stamp(self, index: int) -> str:
        """Changes whenever the frame's result does."""
        return f"{index}/{self.edition}/{self.run.outcomes[index]}"

    def newest(self, processed: bool = True, **axes: int | None) -> int | None:
        """The latest frame at those axes of a ``Place`` that are given. With ``processed``, the latest that
        has a result, if any has.
        """
        given = [(axis, at) for axis, at in axes.items() if at is not None]
        known = (frame.index for frame in reversed(self.run.frames) if frame.index in self.stacks)
        here = (i for i in known if all(getattr(self.stacks.place_of(i), axis) == at for axis, at in given))
        last = next(here, None)
        if last is None or not processed or self.run[last].processed:
            return last
        return next((i for i in islice(here, _SEARCHED_FOR_A_RESULT) if self.run[i].processed), last)

    def inspect(self, index: int) -> "Inspection":
        """A frame's samples and decays, kept while it is on show. Call it while holding ``analysing``."""
        from flimfuse.runs.inspection import Inspection

        if (key := self.stamp(index)) not in self._inspections:
            self._inspections[key] = Inspection(self.run[index])
        return self._inspections[key]

    def _journals_ends(self) -> tuple[bytes, bytes]:
        """Of the part that has been read."""
        size = min(_END_BYTES, self.run.journal.offset)
        with (self.run.path / JOURNAL).open("rb") as file:
            first = file.read(size)
            file.seek(self.run.journal.offset - size)
            return first, file.read(size)
