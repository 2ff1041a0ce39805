"""Keeping a run's regions. Pages send edits, never the whole list, so that none erases another's work."""

from filelock import FileLock, Timeout
from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.processing.analysis.regions import REGIONS_FILE, Region, Regions, drawn_regions
from flimfuse.storage.disk import write_file
from flimfuse.storage.run.reader import Run

_LOCK_WAIT_S = 5.0


class Edit(Model):
    """Without ``before`` it adds a region, and without ``after`` it deletes one. It can be sent twice."""

    before: Region | None = None
    after: Region | None = None


class Edits(Model):
    edits: tuple[Edit, ...] = Field((), max_length=10_000)


def regions_stamp(run: Run) -> str:
    """Changes when any page edits them."""
    if run.packed or not (file := run.path / REGIONS_FILE).exists():
        return ""
    stat = file.stat()
    return f"{stat.st_ino}/{stat.st_mtime_ns}/{stat.st_size}"


def edit_regions(run: Run, edits: tuple[Edit, ...]) -> tuple[Region, ...]:
    """The run's regions after these edits. A file that cannot be read is left as it is."""
    if not edits:
        return drawn_regions(run.path)
    if run.packed:
        raise FlimfuseError(f"{run.path} is packed, and cannot be changed.")
    try:
        with FileLock(run.path / "records" / "regions.lock", timeout=_LOCK_WAIT_S):  # viewers are processes
            regions = list(drawn_regions(run.path))
            for edit in edits:
                _apply(edit, regions)
            kept = Regions.checked({"regions": regions}, "The regions")
            write_file(run.path / REGIONS_FILE, kept.model_dump_json(exclude_none=True).encode())
    except Timeout:
        raise FlimfuseError("Another viewer is still writing the regions.") from None
    return kept.regions


def _apply(edit: Edit, regions: list[Region]) -> None:
    at = regions.index(edit.before) if edit.before and edit.before in regions else len(regions)
    del regions[at : at + 1]
    if edit.after and edit.after not in regions:
        regions.insert(at, edit.after)
