"""The run on show: one that was named, or the daemon's latest."""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flimfuse.acquisition.client import Client
from flimfuse.core.errors import FlimfuseError
from flimfuse.export.request import pixel_size_um, unit_of
from flimfuse.export.stacks import Stacks
from flimfuse.storage.run.reader import StoredFrame, open_run

if TYPE_CHECKING:
    from flimfuse.runs.inspection import Inspection

_INSPECTIONS_KEPT = 2
_SEARCHED_FOR_A_RESULT = 2000
_STATUS_TIMEOUT_S = 2.0


class Shown:
    """An open run, for any number of threads. It only ever reads, and takes no lock on the run."""

    def __init__(self, path: Path) -> None:
        self.run = open_run(path.expanduser().absolute())
        self.stacks = Stacks(self.run)
        self.key = str(self.run.path)
        self.analysing = threading.Lock()
        self.means: dict[tuple, Any] = {}
        self._lock = threading.Lock()
        self._inspections: OrderedDict[tuple[str | None, int], Inspection] = OrderedDict()

    def refresh(self) -> None:
        with self._lock:
            self.run.refresh()
            self.stacks.take_in()

    def __len__(self) -> int:
        return len(self.stacks)

    def frame(self, index: int) -> StoredFrame:
        if index not in self.stacks:
            raise FlimfuseError(f"There is no frame {index}.")
        return self.run[index]

    def newest(self) -> int:
        """The latest frame with a result, or else the latest; -1 with none."""
        recent = self.run.frames[max(0, len(self) - _SEARCHED_FOR_A_RESULT) : len(self)]
        return next((f.index for f in reversed(recent) if self.run[f.index].processed), self.last())

    def last(self) -> int:
        """The number of the latest frame; -1 with none."""
        return self.run.frames[len(self) - 1].index if len(self) else -1

    def inspect(self, index: int) -> "Inspection":
        """A frame's samples and decays, kept while it is on show. Call it while holding ``analysing``."""
        from flimfuse.runs.inspection import Inspection

        key = self.run.results.name if self.run.results else None, index
        if key not in self._inspections:
            self._inspections[key] = Inspection(self.frame(index))
            if len(self._inspections) > _INSPECTIONS_KEPT:
                self._inspections.popitem(last=False)
        return self._inspections[key]

    def describe(self) -> dict[str, Any]:
        run, results = self.run, self.run.results
        with self._lock:
            sizes, version = self.stacks.sizes._asdict(), run.journal.offset
        return {
            "key": self.key,
            "name": run.path.name,
            "version": version,
            "simulated": run.info.simulated,
            "withheld": run.info.withheld if results is None else None,
            "frames": len(self),
            "dropped": sum(drop.count for drop in run.dropped),
            "ended": run.ended is not None,
            "sizes": sizes,
            "interval_s": run.info.interval_s,
            "has_photons": "spad" in run.info.streams,
            "has_camera": "camera" in run.info.streams,
            "caveat": results and results.caveat,
            "results": results and results.name,
            "maps": {name: unit_of(name) for name in results.outputs} if results else {},
            "pixel_um": results and pixel_size_um(results.registrations[0]),
        }


class Source:
    """A named run stays on show until the daemon, if there is one, starts another."""

    def __init__(self, path: Path | None, address: str | None, keys: Path | None = None) -> None:
        self.shown = Shown(path) if path else None
        self.client = Client(address, keys) if address else None
        self._watcher = Client(address, keys, _STATUS_TIMEOUT_S) if address else None
        self._latest: str | None = None
        self._named = path is not None
        self._lock = threading.Lock()

    def state(self) -> dict[str, Any]:
        """All that the page's controls show. Trouble with the daemon or the run is part of it."""
        state: dict[str, Any] = {"connected": self.client is not None, "daemon": None, "problem": None}
        try:
            if self._watcher:
                status = self._watcher.status()
                latest = status.runs[-1] if status.runs else None
                state["daemon"] = status.model_dump(exclude={"runs"}) | {
                    "run": latest and latest.model_dump()
                }
                self._follow(latest.path if latest else None)
        except FlimfuseError as error:
            state["problem"] = str(error)
        shown = self.shown
        try:
            if shown is not None:
                shown.refresh()
        except OSError as error:
            state["problem"] = state["problem"] or f"The run can no longer be read: {error.strerror}."
        return state | {"run": None if shown is None else shown.describe()}

    def _follow(self, path: str | None) -> None:
        with self._lock:
            if self._named:
                self._latest, self._named = path, False
            if path and path != self._latest:
                try:
                    self.shown = Shown(Path(path))
                except FlimfuseError as error:
                    raise FlimfuseError(
                        f"{error} Images show only where the daemon's folder can be read."
                    ) from None
                self._latest = path
