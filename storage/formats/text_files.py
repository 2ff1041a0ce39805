"""Instrument responses and point lists, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.text import read_text
from flimfuse.storage.readers import OPENERS, load, split_source

_UNITS_NS = {"ps": 1e-3, "ns": 1.0, "s": 1e9}
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #DIV/0!
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d{3})*[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MISSING = re.compile(r"[+-]?(nan|inf)|#?n/a|#[A-Z/0]+[!?]", re.IGNORECASE)  # a value, and never a heading
_SPACER = re.compile(r"(?<=\d)[\xa0\u202f'](?=\d{3}(?!\d))")  # between thousands, as in France or Switzerland
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d?\d?([{mark}]\d{{3}})+([{other}]\d*)?") for mark, other in (".,", ",.")
}


class Table(NamedTuple):
    """The columns of numbers, and their headings in lower case, which may be empty.

    ``doubtful`` is the first line, just above the numbers or among them, that may be a row without its value.
    """

    numbers: np.ndarray
    headings: list[str]
    doubtful: int | None


def read_table(path: Path) -> Table:
    """The numbers of a text file.

    Tabs, semicolons, commas or spaces separate the columns.
    Titles above the numbers, comments, empty rows and columns of text are skipped.
    """
    text = unicodedata.normalize("NFKC", _SPACER.sub("", read_text(path))).replace("−", "-")
    lines = dict(enumerate(text.splitlines(), 1))
    lines = {number: line for number, line in lines.items() if line.strip(' \t;,"')}
    separator = _separator([line.strip() for line in lines.values() if not _COMMENT.match(line)])
    rows = {number: _cells(line, separator) for number, line in lines.items()}
    numeric = {
        number: tuple(i for i, cell in enumerate(cells) if _NUMBER.fullmatch(cell))
        for number, cells in rows.items()
        if not _COMMENT.match(lines[number])
    }
    columns = next((usual for usual, _ in Counter(numeric.values()).most_common() if usual), None)
    if columns is None:
        raise FlimfuseError(f"{path} holds no rows of numbers.")
    width = Counter(_filled(rows[number]) for number in numeric).most_common(1)[0][0]
    first = next(
        number
        for number, found in numeric.items()
        if (2 * len(set(found) & set(columns)) >= len(columns) and (width > 1 or _filled(rows[number]) == 1))
        or _MISSING.fullmatch(rows[number][0])
    )
    body = [number for number in numeric if number >= first]
    for number in body:
        if numeric[number] != columns:
            raise FlimfuseError(
                f"{path}, line {number}: expected {len(columns)} numbers, found {lines[number]!r:.80}."
            )
    above = [
        cells
        for number, cells in rows.items()
        if number < first and all(cells[i : i + 1] not in ([], [""]) for i in columns)
    ]
    table = _numbers({number: [rows[number][i] for i in columns] for number in body}, path)
    headings = [" ".join(cells[i] for cells in above[-2:]).lower() for i in columns]
    empty = (number for number in range(max(first - 1, 1), body[-1]) if number not in lines)
    spoilt = numeric.get(first - 1) and _filled(rows[first - 1]) <= 2  # such as "about 5"
    return Table(table, headings, first - 1 if spoilt else next(empty, None))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _numbers(rows: dict[int, list[str]], path: Path) -> np.ndarray:
    """12,005 and 12.005 are decimals or thousands, as the file's other numbers show.

    If none does, they are in doubt, but for a point in a column whose every number has one.
    """
    cells = [cell for row in rows.values() for cell in row]
    decimal = {mark for mark in ".," if any(mark in c and not _GROUPED[mark].fullmatch(c) for c in cells)}
    pointed = [all("." in cell for cell in column) for column in zip(*rows.values(), strict=True)]

    def number(cell: str, line: int, column: int) -> float:
        mark = next((mark for mark in ".," if _GROUPED[mark].fullmatch(cell) and mark not in decimal), None)
        if mark and (decimal or cell.count(mark) > 1):
            return float(cell.replace(mark, "").replace(",", "."))
        if (mark and not (mark == "." and pointed[column])) or cell.count(".") + cell.count(",") > 1:
            raise FlimfuseError(
                f"{path}, line {line}: {cell} could be a decimal or thousands. Save the file without "
                "thousands separators, or with another number of decimals than three."
            )
        return float(cell.replace(",", "."))

    return np.array([[number(cell, line, i) for i, cell in enumerate(row)] for line, row in rows.items()])


def _separator(lines: list[str]) -> str:
    """What the last lines, which are data whatever stands above them, have between their numbers."""
    last = lines[-max(1, min(20, len(lines) // 2)) :]
    for mark, pattern in (
        ("\t", r"\t"),
        (";", ";"),
        (",", r",\s|,.*\.|\..*,|^\S*,\S*$|,.*[a-df-z]|[a-df-z].*,"),
    ):
        if 2 * sum(bool(re.search(pattern, line, re.IGNORECASE)) for line in last) > len(last):
            return mark
    return " "


def _cells(line: str, separator: str) -> list[str]:
    line = line.lstrip("# " if _COMMENT.match(line) else " ")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def read_irf(
    source: str | Path, bin_width_ns: float, irf_bin_width_ns: float | None = None, bins: int | None = None
) -> tuple[np.ndarray, float]:
    """An instrument response and the width of its bins, for data whose own bins are ``bin_width_ns`` wide.

    A text file has the counts alone, or times and counts. An array file has a decay, or a cube that is
    summed. Without times, a line that may be a lost count is refused, unless there are ``bins`` counts.
    """
    path = split_source(source)[0]
    if path.suffix.lower() in OPENERS:
        values, dataset = load(source, {1, 3})
        weights = values.sum(axis=(0, 1), dtype=float) if dataset.rank == 3 else values.ravel().astype(float)
        return weights, irf_bin_width_ns or dataset.bin_width_ns or bin_width_ns
    table, headings, doubtful = read_table(path)
    if 1 in table.shape and not _evenly_rising(table.ravel()):
        if doubtful and len(table) not in (1, bins):
            raise FlimfuseError(
                f"{path}, line {doubtful}: is this a bin without its count? With no column of times, that "
                "would move all later ones. Give the count, or delete the line."
            )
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
    if unit := re.search(r"(?<![a-z])(ps|ns|s)(?![a-z])", headings[even[0]]):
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
    table, headings, _ = read_table(path)
    names = [re.sub("col(umn)?", "x", re.sub("[^a-z]", "", name)).replace("row", "y") for name in headings]
    columns = [
        [i for i, name in enumerate(names) if re.search(f"{detector}{axis}|^{axis}{detector}", name)]
        for detector in ("camera", "spad")
        for axis in "yx"
    ]
    if any(len(matches) != 1 for matches in columns):
        raise FlimfuseError(f"{path} needs the headings camera_x, camera_y, spad_x and spad_y, in any order.")
    points = table[:, np.ravel(columns)]
    return points[:, :2], points[:, 2:]


def _evenly_rising(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(len(steps) and steps.mean() > 0 and np.allclose(steps, steps.mean(), rtol=0.3, atol=0))
