"""Instrument responses and point lists, as people and spreadsheets save them."""

import csv
import re
from pathlib import Path

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.text import read_text
from flimfuse.storage.readers import OPENERS, load, split_source

_UNITS_NS = {"ps": 1e-3, "ns": 1.0, "s": 1e9}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def read_table(path: Path) -> tuple[np.ndarray, list[str]]:
    """Rows of numbers, and the lower-case headings of their columns, or no headings if they do not line up.

    Tabs, semicolons, commas or spaces separate the columns; with any but commas, a comma is a decimal mark.
    Titles above the numbers, comments and empty rows and columns are skipped.
    """
    lines = list(enumerate(read_text(path).replace("−", "-").splitlines(), 1))
    lines = [(number, line) for number, line in lines if line.strip(' \t;,"\xa0')]
    data = [line.strip() for _, line in lines if not re.search(r"[a-df-z#]", line, re.IGNORECASE)]
    separator = next((mark for mark in "\t;" if any(mark in line for line in data)), " ")
    if separator == " " and all(re.search(r",\s|,.*\.|\..*,|^\S*,\S*$", line) for line in data):
        separator = ","
    rows: list[list[float]] = []
    headings: list[str] = []
    for number, line in lines:
        cells = next(csv.reader([line.lstrip("# ")], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip() for cell in cells if cell.strip()]
        numeric = all(map(_NUMBER.fullmatch, cells)) and not line.lstrip().startswith("#")
        if numeric and (not rows or len(cells) == len(rows[0])):
            rows.append([float(cell.replace(",", ".")) for cell in cells])
        elif not rows:
            headings = [cell.lower() for cell in cells]
        elif not line.lstrip().startswith("#"):
            raise FlimfuseError(
                f"{path}, line {number}: expected {len(rows[0])} numbers, found {line.strip()!r}."
            )
    if not rows:
        raise FlimfuseError(f"{path} holds no rows of numbers.")
    return np.array(rows), headings if len(headings) == len(rows[0]) else []


def read_irf(
    source: str | Path, bin_width_ns: float, irf_bin_width_ns: float | None = None
) -> tuple[np.ndarray, float]:
    """An instrument response and the width of its bins, for data whose own bins are ``bin_width_ns`` wide.

    A text file has the counts alone, or times and counts. An array file has a decay, or a cube that is
    summed.
    """
    path = split_source(source)[0]
    if path.suffix.lower() in OPENERS:
        values, dataset = load(source, {1, 3})
        weights = values.sum(axis=(0, 1), dtype=float) if dataset.rank == 3 else values.ravel().astype(float)
        return weights, irf_bin_width_ns or dataset.bin_width_ns or bin_width_ns
    table, headings = read_table(path)
    if 1 in table.shape:
        return table.ravel(), irf_bin_width_ns or bin_width_ns
    even = [column for column in range(table.shape[1]) if _evenly_rising(table[:, column])]
    if table.shape[1] != 2 or len(even) != 1:
        raise FlimfuseError(
            f"{path} must hold one column of counts, or two: evenly spaced times, and counts."
        )
    times, weights = table[:, even[0]], table[:, 1 - even[0]]
    if irf_bin_width_ns:
        return weights, irf_bin_width_ns
    step = float(times[-1] - times[0]) / (len(times) - 1)
    if headings and (unit := re.search(r"(?<![a-z])(ps|ns|s)(?![a-z])", headings[even[0]])):
        step_ns = step * _UNITS_NS[unit[1]]
        return weights, bin_width_ns if abs(step_ns / bin_width_ns - 1) < 0.002 else step_ns
    if step == 1 or any(abs(step * unit_ns / bin_width_ns - 1) < 0.002 for unit_ns in _UNITS_NS.values()):
        return weights, bin_width_ns
    raise FlimfuseError(
        f"The times in {path} step by {step:g}, in no stated unit, "
        f"and the data's bins by {bin_width_ns:g} ns. "
        "Head the column 'time (ns)' or 'time (ps)', or give irf_bin_width_ns (--irf-bin-width-ns)."
    )


def read_point_pairs(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Matching (y, x) points on the camera and on the SPAD array, from four columns with headings."""
    table, headings = read_table(path)
    names = [re.sub(r"\(.*|\[.*|[^a-z]", "", name) for name in headings]
    names = [re.sub("col(umn)?", "x", name).replace("row", "y") for name in names]
    columns = [
        [i for i, name in enumerate(names) if name in (detector + axis, axis + detector)]
        for detector in ("camera", "spad")
        for axis in "yx"
    ]
    if any(len(matches) != 1 for matches in columns):
        raise FlimfuseError(f"{path} needs the headings camera_x, camera_y, spad_x and spad_y, in any order.")
    points = table[:, np.ravel(columns)]
    return points[:, :2], points[:, 2:]


def _evenly_rising(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(steps.mean() > 0 and np.allclose(steps, steps.mean(), rtol=0.3, atol=0))
