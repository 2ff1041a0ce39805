"""From a run to a trace for every cell: outline, follow, measure and write, a few frames at a time."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.export.cell_figures import CellFigures
from flimfuse.export.cell_outlines import FoundOutlines, GivenOutlines, Outliner
from flimfuse.export.cell_plan import check_diameter, chosen_channels, judged_diameter, sightings
from flimfuse.export.cell_rows import measured_cells
from flimfuse.export.columns import csv_table, frame_columns
from flimfuse.export.request import marks_of
from flimfuse.export.stacks import Stacks
from flimfuse.storage.disk import drafting, refuse_existing
from flimfuse.storage.label_files import open_labels
from flimfuse.storage.run.labels import LabelWriter
from flimfuse.storage.run.reader import open_run


@dataclass(frozen=True)
class TracedCells:
    """What was written. If the ``labels`` could not be stored with the run, ``problem`` says why.

    ``waiting`` frames have no result, and no rows. ``diameter`` is in pixels, and None with given labels.
    """

    table: Path
    figures: tuple[Path, ...]
    labels: Path | None
    problem: str | None
    cells: int
    frames: int
    waiting: int
    diameter: float | None


def trace_cells(
    run: str | Path,
    out: str | Path,
    *,
    labels: str | Path | None = None,
    tracked: bool = False,
    channel: int | str | None = None,
    nuclei: int | str | None = None,
    diameter: float | None = None,
    results: str | None = None,
    figures: bool = True,
    progress: Progress = silent,
) -> TracedCells:
    """Write a table with a row for each cell in each frame to ``out``, a new ``.csv``, and figures beside it.

    Cells of about ``diameter`` pixels are found in the pictures of ``channel``; by default the size is judged
    from them, and the channel is the first with lifetimes. With a channel of ``nuclei``, those are found and
    followed, and the cells grown around them. ``labels`` names label images to use instead, whose numbers
    are ``tracked`` if they already stay with the cells. ``results`` names an earlier set.
    """
    out, opened = Path(out).expanduser(), open_run(run, results)
    _check_options(out, labels, tracked, nuclei, diameter)
    if not (opened.results and (frames := [frame for frame in opened if frame.processed])):
        raise FlimfuseError(f"{run} has no results yet. `flimfuse process` makes them.")
    stacks, marks = Stacks(opened), marks_of(opened)
    outlined, grown_in = chosen_channels(opened, stacks, channel, nuclei)
    plan = sightings(frames, stacks, outlined)
    drawn = CellFigures(opened, stacks, plan, out) if figures else None
    with ExitStack() as files:
        outline: Outliner
        if labels is None:
            diameter = diameter or judged_diameter([sighting.frame for sighting in plan])
            outline = FoundOutlines(diameter, opened.results.shape, grown_in)
        else:
            outline = GivenOutlines(files.enter_context(open_labels(labels)), plan, tracked)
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
    return TracedCells(out, saved, place, store.problem, len(seen), done, len(opened) - done, diameter)


def _check_options(
    out: Path, labels: object, tracked: bool, nuclei: int | str | None, diameter: float | None
) -> None:
    if out.suffix.lower() != ".csv":
        raise FlimfuseError(f"The table's name must end with .csv, and {out} does not.")
    refuse_existing(out)
    check_diameter(diameter)
    if labels is not None and (nuclei, diameter) != (None, None):
        raise FlimfuseError("A diameter and nuclei are for finding cells, and labels are given.")
    if labels is None and tracked:
        raise FlimfuseError("Only given labels can be tracked already.")
