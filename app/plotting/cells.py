"""Cells' traces by position, and their outlines."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from flimfuse.plotting.figures import draw_marks, time_unit
from flimfuse.plotting.painting import stretched

_MOST_COLUMNS, _PICTURE_SIDE = 4, 800
_OUTLINE = (255, 200, 0)


@dataclass
class Traces:
    """One position's. ``lines`` has some cells' (time, value), and ``means`` (time, mean, standard error)."""

    title: str
    lines: dict[int, list[tuple[float, float]]] = field(default_factory=dict)
    means: list[tuple[float, float, float]] = field(default_factory=list)


def traces_figure(rows: dict[str, list[Traces]], marks: list[tuple[float, str]], title: str) -> Figure:
    """A panel for each quantity and position. Those of one quantity have one scale."""
    positions = max(map(len, rows.values()))
    across, down = min(positions, _MOST_COLUMNS), math.ceil(positions / _MOST_COLUMNS)
    figure = Figure(figsize=(max(4 * across, 6), 2.8 * down * len(rows) + 0.6), layout="constrained")
    grid = figure.subplots(down * len(rows), across, sharex=True, squeeze=False).reshape(len(rows), -1)
    end_s = max(traces.means[-1][0] for row in rows.values() for traces in row)
    seconds, unit = time_unit(end_s)
    for panels, (quantity, row) in zip(grid, rows.items(), strict=True):
        limits = _limits(row)
        for number, (axes, traces) in enumerate(zip(panels, row, strict=False)):
            _draw(axes, traces, marks, seconds, f"C{number % 10}")
            axes.set(ylim=limits, xlabel=f"Time ({unit})")
            axes.tick_params(labelbottom=True)
            axes.set_ylabel("" if number % across else quantity, parse_math=False)
        for axes in panels[len(row) :]:
            axes.set_axis_off()
    figure.suptitle(f"{title}\nSingle cells, and their mean with its 95% interval", parse_math=False, size=10)
    return figure


def _draw(axes: Axes, traces: Traces, marks: list[tuple[float, str]], seconds: float, colour: str) -> None:
    lines = [np.divide(line, (seconds, 1)) for line in traces.lines.values()]
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.5, alpha=0.3))
    if lone := [line[0] for line in lines if len(line) == 1]:
        axes.plot(*np.transpose(lone), ".", color=colour, alpha=0.4)
    time_s, mean, error = np.transpose(traces.means)
    axes.fill_between(
        time_s / seconds, mean - 1.96 * error, mean + 1.96 * error, color="0.2", alpha=0.2, lw=0
    )
    axes.plot(time_s / seconds, mean, "o" if len(mean) == 1 else "-", color="0.1")
    draw_marks(axes, marks, seconds)
    axes.set_title(traces.title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def _limits(row: list[Traces]) -> tuple[float, float]:
    """Wide enough for every mean, and for all but the noisiest points of single cells."""
    values = [value for traces in row for line in traces.lines.values() for _, value in line]
    means = [mean for traces in row for _, mean, _ in traces.means if math.isfinite(mean)]
    ends = [*np.quantile(values or [0], [0.005, 0.995]), *means]
    margin = 0.15 * np.ptp(ends) or 0.1
    return min(ends) - margin, max(ends) + margin


def outlined(intensity: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The picture in grey with the labels' edges, as RGB at a size for the figure."""
    size = [max(round(n * _PICTURE_SIDE / max(labels.shape)), 1) for n in labels.shape[::-1]]
    grey = cv2.resize(stretched(intensity), size, interpolation=cv2.INTER_AREA)
    cells = cv2.resize(labels.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    edge = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    brightened = 255 * np.sqrt(grey / 255)  # so that dim cells show beside bright ones
    return np.where(edge[..., None], _OUTLINE, brightened[..., None]).astype(np.uint8)


def outlines_figure(pictures: list[tuple[str, np.ndarray]], title: str) -> Figure:
    across, down = min(len(pictures), _MOST_COLUMNS), math.ceil(len(pictures) / _MOST_COLUMNS)
    height, width = np.divide(pictures[0][1].shape[:2], _PICTURE_SIDE / 5)
    figure = Figure(figsize=(max(width * across, 4), (height + 0.3) * down + 0.5), layout="constrained")
    for number, (name, picture) in enumerate(pictures, start=1):
        axes = figure.add_subplot(down, across, number, xticks=[], yticks=[])
        axes.imshow(picture)
        axes.set_title(name, parse_math=False)
    figure.suptitle(f"{title}\nThe first frame's cells", parse_math=False, size=10)
    return figure
