"""From a run to a trace for every cell: outline, follow, measure and write, a few frames at a time."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.export.cell_figures import CellFigures
from flimfuse.export.cell_finding import CellOptions
from flimfuse.export.cell_outlines import FoundOutlines, GivenOutlines, Outliner
from flimfuse.export.cell_plan import sightings
from flimfuse.export.cell_rows import measured_cells
from flimfuse.export.columns import csv_table, frame_columns
from flimfuse.export.previews import held_still, is_preview
from flimfuse.export.request import marks_of
from flimfuse.export.stacks import Stacks
from flimfuse.storage.disk import drafting, refuse_existing
from flimfuse.storage.label_files import open_labels
from flimfuse.storage.run.labels import LabelWriter


@dataclass(frozen=True)
class TracedCells:
    """What was written. If the ``labels`` could not be stored with the run, ``problem`` says why.

    ``waiting`` frames have no result, and no rows. ``diameter`` is in pixels, and ``how`` says in words how
    the cells were found. Both are None with given labels.
    """

    table: Path
    figures: tuple[Path, ...]
    labels: Path | None
    problem: str | None
    cells: int
    frames: int
    waiting: int
    diameter: float | None
    how: str | None


def trace_cells(
    run: str | Path,
    out: str | Path,
    *,
    labels: str | Path | None = None,
    tracked: bool = False,
    channel: int | str | None = None,
    nuclei: int | str | None = None,
    diameter: float | None = None,
    membranes: bool | None = None,
    results: str | None = None,
    figures: bool = True,
    progress: Progress = silent,
) -> TracedCells:
    """Write a table with a row for each cell in each frame to ``out``, a new ``.csv``, and figures beside it.

    Cells of about ``diameter`` pixels are found in the pictures of ``channel``, as bright bodies or within
    their ``membranes``. With a channel of ``nuclei``, those are found and followed, and cells grown around
    them. What is not given is judged from the pictures. ``labels`` names label images to use instead, whose
    numbers are ``tracked`` if they already stay with the cells. ``results`` names an earlier set.
    """
    out, wanted = Path(out).expanduser(), CellOptions(channel, nuclei, diameter, membranes)
    _check_options(out, labels, tracked, wanted)
    with ExitStack() as files:
        opened, first = files.enter_context(held_still(run, results))
        if not (opened.results and (frames := [frame for frame in opened[first:] if frame.processed])):
            raise FlimfuseError(f"{run} has no results yet. `flimfuse process` makes them.")
        stacks, marks = Stacks(opened), marks_of(opened)
        finding = wanted.finding(frames, stacks) if labels is None else None
        plan = sightings(frames, stacks, finding.outlined if finding else wanted.channels(opened, stacks)[0])
        drawn = CellFigures(opened, stacks, plan, out) if figures else None
        outline: Outliner
        if finding:
            outline = FoundOutlines(finding, opened.results.shape)
        else:
            outline = GivenOutlines(files.enter_context(open_labels(labels or "")), plan, tracked)
        table = files.enter_context(csv_table(files.enter_context(drafting(out, ".csv"))))
        store, seen = files.enter_context(closing(LabelWriter(opened, opened.results))), set[tuple]()
        for sighting, cells, frame, columns in measured_cells(plan, outline, store, progress):
            table.add(frame_columns(frame, stacks, marks, columns), len(columns["cell"]))
            seen.update((sighting.series, number) for number in columns["cell"].tolist())
            if drawn:
                drawn.add(sighting, cells, frame, columns)
        if not seen:
            raise FlimfuseError(f"There are no cells in {labels or run}.")
        saved, place = drawn.save() if drawn else (), store.finish()
    done = sum(len(sighting.served) for sighting in plan)
    place, problem = (None, "A preview keeps none.") if is_preview(opened) else (place, store.problem)
    how = (finding.diameter, finding.words(stacks)) if finding else (None, None)
    return TracedCells(out, saved, place, problem, len(seen), done, len(opened) - done, *how)


def _check_options(out: Path, labels: object, tracked: bool, wanted: CellOptions) -> None:
    if out.suffix.lower() != ".csv":
        raise FlimfuseError(f"The table's name must end with .csv, and {out} does not.")
    refuse_existing(out)
    if labels is not None and wanted != CellOptions(wanted.channel):
        raise FlimfuseError("A diameter, nuclei and membranes are for finding cells, and labels are given.")
    if labels is None and tracked:
        raise FlimfuseError("Only given labels can be tracked already.")
