"""Which set of results the images on disk belong to.

A set's images lie at the top of the run until a later set begins, and then under ``earlier/``. The journal
and those folders each say how far the sets go, and either may be damaged. So the top is taken for a set's
only if neither knows of a later one, and a new set takes a number that neither has used.
"""

import re
from pathlib import Path

from flimfuse.storage.run.records import Record, Removed, Result, ResultSet

EARLIER = "earlier"
SUMS = "sums"


class Places:
    """``sets`` are those whose records are in the journal, less the earlier ones that were removed."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self.sets: list[ResultSet] = []
        self._last_with_results = -1
        self._removed: set[int] = set()

    def note(self, record: Record) -> None:
        if isinstance(record, ResultSet):
            self.sets.append(record)
        elif isinstance(record, Result):
            self._last_with_results = max(self._last_with_results, record.set)
        elif isinstance(record, Removed) and self.sets and record.set < self.sets[-1].number:
            self._removed.add(record.set)
            self.sets[:] = [results for results in self.sets if results.number != record.set]

    def removed_folders(self) -> list[Path]:
        """What is left on disk of earlier sets that have been removed."""
        return [folder for number, folder in self._earlier().items() if number in self._removed]

    def of(self, results: ResultSet, name: str) -> Path:
        """Where an image of a set is. If it is lost, where it should be."""
        folders, kept = self._earlier(), self.kept(results.number, results.name) / name
        later = self._last_with_results > results.number or max(folders, default=-1) > results.number
        return kept if later or kept.exists() else self._run / name

    def kept(self, number: int, name: str) -> Path:
        """A set's folder under ``earlier/``, which has this name unless it has one already."""
        return self._earlier().get(number, self._run / EARLIER / name)

    @property
    def newest(self) -> int:
        """The number of the set at the top, by all that is known; -1 if there is none."""
        numbers = [results.number for results in self.sets] + [number + 1 for number in self._earlier()]
        return max([self._last_with_results, *numbers])

    @property
    def next_number(self) -> int:
        """For a new set: one more than any that has a record or a folder."""
        return 1 + max(
            [self._last_with_results, *(results.number for results in self.sets), *self._earlier()]
        )

    def _earlier(self) -> dict[int, Path]:
        folders = (self._run / EARLIER).iterdir() if (self._run / EARLIER).is_dir() else ()
        return {int(match[1]): path for path in folders if (match := re.fullmatch(r"([0-9]+)-.+", path.name))}
