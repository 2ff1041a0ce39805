"""What the figures of cells show, gathered as the frames go by: every frame's mean, and a bounded sample."""

import math
from collections import Counter
from pathlib import Path

import numpy as np

from flimfuse.export.cell_outlines import NumberedCells
from flimfuse.export.cell_plan import Sighting, channel_of
from flimfuse.export.columns import Columns, column_of
from flimfuse.export.request import marks_of, run_title
from flimfuse.export.stacks import Stacks
from flimfuse.export.view import map_label
from flimfuse.plotting.cells import Traces, outlined, outlines_figure, traces_figure
from flimfuse.plotting.figures import save_figure
from flimfuse.storage.disk import refuse_existing
from flimfuse.storage.run.reader import Run, StoredFrame

_MOST_POSITIONS, _MOST_LINES, _MOST_POINTS = 24, 60, 200


class CellFigures:
    """``NAME-traces.png`` and ``NAME-outlines.png`` beside the table ``NAME.csv``."""

    def __init__(self, run: Run, stacks: Stacks, plan: list[Sighting], table: Path) -> None:
        self._paths = tuple(table.with_name(f"{table.stem}-{what}.png") for what in ("traces", "outlines"))
        for path in self._paths:
            refuse_existing(path)
        self._run, self._stacks, self._lengths = run, stacks, Counter(sighting.series for sighting in plan)
        self._shown, self._stack = sorted(self._lengths)[:_MOST_POSITIONS], any(z for _, z in self._lengths)
        self._traces: dict[str, dict[tuple, Traces]] = {}
        self._pictures: dict[tuple, tuple[str, np.ndarray]] = {}
        assert run.results
        self._maps = run.results.recipe.upsampled

    def add(self, sighting: Sighting, cells: NumberedCells, frame: StoredFrame, columns: Columns) -> None:
        if (series := sighting.series) not in self._shown:
            return
        title = self._stacks.position_title(series[0])
        title += f", z {series[1]}" if self._stack else ""
        if series not in self._pictures:
            self._pictures[series] = title, outlined(sighting.frame.intensity, cells.labels)
        for name in ["mean_intensity"] if frame.record.camera_only else self._maps:
            quantity = f"{self._stacks.channel_name(channel_of(frame))}\n{map_label(name)}".strip()
            traces = self._traces.setdefault(quantity, {}).setdefault(series, Traces(title))
            known = np.isfinite(values := columns[column_of(name)])
            self._note(traces, frame.time_s, columns["cell"][known], values[known], self._lengths[series])

    def save(self) -> tuple[Path, ...]:
        run, left_out = self._run, len(self._lengths) > len(self._shown)
        title = run_title(run)
        title += f": the first {len(self._shown)} of {len(self._lengths)} positions" if left_out else ""
        rows = {name: [row[series] for series in sorted(row)] for name, row in self._traces.items()}
        save_figure(traces_figure(rows, marks_of(run), title), self._paths[0], 150)
        pictures = [self._pictures[series] for series in sorted(self._pictures)]
        save_figure(outlines_figure(pictures, title), self._paths[1], 150)
        return self._paths

    @staticmethod
    def _note(traces: Traces, time_s: float, numbers: np.ndarray, values: np.ndarray, length: int) -> None:
        if len(traces.means) % math.ceil(length / _MOST_POINTS) == 0:
            for number, value in zip(numbers.tolist(), values.tolist(), strict=True):
                if number in traces.lines or len(traces.lines) < _MOST_LINES:
                    traces.lines.setdefault(number, []).append((time_s, value))
        error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
        traces.means.append((time_s, values.mean() if len(values) else math.nan, error))
