"""The columns that the table of regions and the table of cells have in common, and how they are written."""

import csv
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flimfuse.export.request import last_mark, pixel_size_um
from flimfuse.export.stacks import Stacks
from flimfuse.export.view import unit_of
from flimfuse.processing.analysis.cells.shapes import Shapes, label_sums
from flimfuse.storage.run.reader import StoredFrame

if TYPE_CHECKING:
    from flimfuse.runs.inspection import Inspection

Columns = dict[str, np.ndarray]


def frame_columns(
    frame: StoredFrame, stacks: Stacks, marks: list[tuple[float, str]], figures: Mapping[str, Any]
) -> dict[str, Any]:
    """A frame's figures, amid the columns that say which frame it is."""
    place, (since_s, mark) = stacks.place_of(frame.record.index), last_mark(marks, frame.time_s)
    when = {"frame": frame.record.index, "time_s": frame.time_s}
    where = {"position": stacks.position_name(place.position), "z": place.z}
    about = {"simulated": int(frame.run.info.simulated), "channel": stacks.channel_name(place.channel)}
    return {**when, **where, **figures, **about, "mark": mark, "since_mark_s": since_s}


def label_columns(inspection: "Inspection", labels: np.ndarray, count: int) -> Columns:
    """The figures of labels 1 to ``count``. A run without lifetimes has only those up to the intensity.

    In a camera-only channel, the others are unknown.
    """
    light, pictures = inspection.intensity, inspection.pictures
    known = labels * (np.isfinite(light) & np.isfinite(pictures.get("lifetime", light)))
    pixels, pixel_um = Shapes.of(known, count).area, pixel_size_um(inspection.results.registrations[0])
    columns = {
        "pixels": pixels,
        "area_um2": pixels * math.prod(pixel_um or [math.nan]),
        "mean_intensity": label_sums(known, light, count) / np.where(pixels, pixels, np.nan),
    }
    for name, means in inspection.label_means(labels, count).items():
        columns |= {column_of(name): means.value, column_of(name, "_std"): means.std}
        if name == "lifetime":
            columns |= {"spad_samples": means.samples, "photon_std_ns": means.photon_std}
    return columns


def column_of(name: str, part: str = "") -> str:
    """A map's column, or that of its ``"_std"``, with the unit."""
    return f"{name}{part}_{unit_of(name)}".rstrip("_")


class CsvTable:
    """Its header is the names of the first columns that it is given. An unknown value is left empty."""

    def __init__(self, writer: Any) -> None:
        self._writer, self._begun = writer, False

    def add(self, columns: Mapping[str, Any], rows: int) -> None:
        """Each column is an array, a list, or one value for all the rows."""
        if not self._begun:
            self._writer.writerow(columns)
            self._begun = True
        lists = (part.tolist() if isinstance(part, np.ndarray) else part for part in columns.values())
        texts = (map(_text, part) if isinstance(part, list) else [_text(part)] * rows for part in lists)
        self._writer.writerows(zip(*texts, strict=True))


@contextmanager
def csv_table(path: Path) -> Iterator[CsvTable]:
    with path.open("w", newline="", encoding="utf-8-sig") as file:  # the mark tells Excel the encoding
        yield CsvTable(csv.writer(file))


def _text(value: str | int | float) -> str:
    """A name that a spreadsheet would take for a formula gets a quote in front."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@")) or value[:1] in ("\t", "\r") else value
    return str(value) if isinstance(value, int) else f"{value:.8g}" if math.isfinite(value) else ""
