"""Outlining, following and measuring a run's cells on all threads, with only a few frames in memory.

Following goes frame by frame. While it works through one batch, the next is outlined and the last measured.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from flimfuse.core.parallel import in_parallel, spans
from flimfuse.core.progress import Progress
from flimfuse.export.cell_outlines import Finish, NumberedCells, Outliner
from flimfuse.export.cell_plan import Sighting
from flimfuse.export.columns import Columns, label_columns
from flimfuse.processing.analysis.cells.shapes import Shapes
from flimfuse.runs.inspection import Inspection
from flimfuse.storage.run.labels import LabelWriter
from flimfuse.storage.run.reader import StoredFrame

_BATCH = 8


class MeasuredCells(NamedTuple):
    sighting: Sighting
    cells: NumberedCells
    frame: StoredFrame
    columns: Columns


def measured_cells(
    plan: list[Sighting], outliner: Outliner, store: LabelWriter, progress: Progress
) -> Iterator[MeasuredCells]:
    """Each frame that the plan serves, whose labels are stored on the way."""

    def follow(prepared: list[tuple[Sighting, Any]]) -> list[tuple[Sighting, Finish]]:
        return [(sighting, outliner.follow(sighting, ready)) for sighting, ready in prepared]

    batches = [*(plan[span] for span in spans(len(plan), _BATCH)), [], []]
    prepared, followed = list[tuple[Sighting, Any]](), list[tuple[Sighting, Finish]]()
    for number, batch in enumerate(batches):
        progress("Tracing cells", number / len(batches))
        tasks: list[Callable[[], Any]] = [partial(follow, prepared)]
        tasks += [partial(outliner.prepare, sighting) for sighting in batch]
        tasks += [partial(_measure, *item, store) for item in followed]
        followed, *done = in_parallel(call, tasks)
        prepared = list(zip(batch, done, strict=False))
        yield from (frame for frames in done[len(batch) :] for frame in frames)


def _measure(sighting: Sighting, finish: Finish, store: LabelWriter) -> list[MeasuredCells]:
    cells, frames = finish(), []
    shapes, image = Shapes.of(cells.labels, len(cells.numbers)), cells.image
    which = {"cell": cells.numbers, "parent": np.where(cells.parents, cells.parents.astype(object), np.nan)}
    where = {"y": shapes.centre[:, 0], "x": shapes.centre[:, 1]}
    for frame in sighting.served:
        store.write(frame.record.index, image)
        columns = which | where | label_columns(Inspection(frame), cells.labels, len(cells.numbers))
        present = {name: values[shapes.area > 0] for name, values in columns.items()}
        frames.append(MeasuredCells(sighting, cells, frame, present))
    return frames
