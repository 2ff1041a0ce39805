"""The runs that a page may show: the one that was named, those beside it, and the daemon's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.messages import Status
from flimfuse.runs.manage_listing import list_runs
from flimfuse.storage.run.journal import JOURNAL
from flimfuse.viewer import description
from flimfuse.viewer.driving import Driver
from flimfuse.viewer.shown import Gone, Shown, is_missing

_RUNS_KEPT_OPEN = 4


class Source:
    """Each page says which run it shows, so pages do not disturb each other.

    One that has chosen none gets the named run, until the daemon, if there is one, starts another.
    """

    def __init__(self, path: Path | None, driver: Driver | None) -> None:
        self.driver = driver
        self._open: LRUCache[str, Shown] = LRUCache(_RUNS_KEPT_OPEN)
        self._lock = threading.Lock()
        self._named: str | None = None
        self._folders: dict[Path, None] = {}
        self._daemons_runs: list[str] | None = None
        if path:
            shown = Shown(path)
            self._named, self._open[shown.key], self._folders[Path(shown.key).parent] = shown.key, shown, None

    @contextmanager
    def reading(self, key: str) -> Iterator[Shown]:
        """A preview is deleted file by file, as it goes and when the next run starts. That is no error.

        A page gives up its unsaved edits to a run that is gone, so none is until the daemon has been heard.
        """
        if self.driver and self._daemons_runs is None and Path(key).parent not in self._folders:
            self._learn(self.driver.status())
        listed = Path(key).parent in self._folders
        if not (listed or key in (self._daemons_runs or ())):
            raise Gone("That run is no longer there.")
        try:
            with self._lock:
                if key not in self._open or self._open[key].replaced:
                    self._open[key] = Shown(Path(key))
                shown = self._open[key]
            yield shown
        except (FlimfuseError, OSError) as error:
            if not listed and (is_missing(error) or not (Path(key) / JOURNAL).exists()):
                raise Gone("A preview keeps only its latest frames.") from None
            if not Path(key).exists():
                remote = " A daemon's images show only where its folder can be read." if self.driver else ""
                raise FlimfuseError(f"{key} is not there.{remote}") from None
            raise

    def runs(self) -> list[dict[str, Any]]:
        """Newest first."""
        found = [run for folder in list(self._folders) if folder.is_dir() for run in list_runs(folder)]
        return [vars(run) | {"path": str(run.path), "name": run.path.name} for run in reversed(found)]

    def state(self, chosen: str | None, last: str | None) -> dict[str, Any]:
        """All that a page's controls show. Trouble with the daemon or the run is part of it.

        ``last`` is the run that the page has been showing, which stays if a new daemon has none yet.
        """
        state: dict[str, Any] = {"connected": bool(self.driver), "daemon": None, "run": None, "problem": None}
        latest = None
        try:
            if self.driver:
                self._learn(status := self.driver.status())
                latest = status.runs[-1] if status.runs else None
                state["daemon"] = status.model_dump(exclude={"runs"}) | {
                    "run": latest and latest.model_dump()
                }
                state["daemon"]["backlog"] = sum(run.backlog for run in status.runs if run.state != "closed")
                state["daemon"]["plan"] = (
                    self._preview_plan(latest.path) if latest and latest.preview else None
                )
        except FlimfuseError as error:
            state["problem"] = str(error)
        if not (key := chosen or self._named or (latest.path if latest else last)):
            return state
        try:
            with suppress(Gone), self.reading(key) as shown:
                shown.refresh()
                state["run"] = description.describe(shown)
        except (FlimfuseError, OSError) as error:
            state["problem"] = state["problem"] or describe(error)
        return state

    def _learn(self, status: Status) -> None:
        paths = [run.path for run in status.runs]
        with self._lock:
            if self._daemons_runs is not None and paths and paths[-1] not in self._daemons_runs:
                self._named = None
            self._daemons_runs = paths
            self._folders |= {Path(status.data_folder): None} if status.data_folder else {}

    def _preview_plan(self, key: str) -> dict[str, Any] | None:
        with suppress(FlimfuseError, OSError), self.reading(key) as shown:
            return shown.plan
        return None
