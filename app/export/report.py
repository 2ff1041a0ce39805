"""A run on one self-contained HTML page: its picture, regions, quality, calibration and settings."""

import base64
import io
import math
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from flimfuse.export.pictures import Plates
from flimfuse.export.request import Export, has_lifetime
from flimfuse.export.table import region_rows
from flimfuse.export.view import map_label
from flimfuse.plotting.calibration import spad_figure
from flimfuse.plotting.figures import courses_figure
from flimfuse.storage.run.reader import StoredFrame
from flimfuse.storage.run.records import Failure

_POINTS_IN_TIME, _MOST_PICTURES = 200, 12
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2rem; border-bottom: 1px solid #d5d9de } img { max-width: 100% }
table { border-collapse: collapse; font-size: 13px; margin: 1rem 0 }
tr:nth-child(even) { background: #f3f5f7 }
td, th { padding: .2rem .7rem; text-align: left; vertical-align: top }
[role=note] { padding: .5rem .8rem; background: #fdf1d3 }
td:last-child { overflow-wrap: anywhere } .wide { overflow-x: auto } .wide td { overflow-wrap: normal }
"""


def write_report(request: Export, path: Path) -> None:
    """The last frame in view at each position and channel, with its regions over time."""
    info, results, stacks = request.run.info, request.results, request.stacks
    latest = {(place.position, place.channel): frame for frame, place in request.placed}
    shown = [latest[where] for where in sorted(latest)[:_MOST_PICTURES]]
    plates, sections = Plates(request, shown), {}
    for frame in shown:
        heading = ": ".join(filter(None, (f"Frame {frame.record.index}", stacks.caption(frame.record.index))))
        sections[heading] = _picture(plates.of(frame).figure, "The result", 150) + _regions(request, frame)
    channels = {stacks.channel_name(place.channel): frame for frame, place in request.placed}
    made = {"results": results.name, "recipe": results.recipe.model_dump(), "software": results.software}
    events = [[event.time_s, event.what, event.text] for event in request.run.events]
    sections |= {"Marks and events": _table(["time s", "event", "text"], events)} if events else {}
    sections |= {
        "Frames": _facts(_accounts(request)),
        "Quality": _quality(request),
        **{f"Calibration {name}".strip(): _calibration(request, frame) for name, frame in channels.items()},
        "Processing": _facts(made),
        "Settings": _facts(info.model_dump(mode="json", exclude_none=True)),
    }
    more = f"These are the first {len(shown)} of {len(latest)} positions and channels." * (
        len(latest) > len(shown)
    )
    body = "".join(f'<p role="note">{escape(note)}</p>\n' for note in (results.caveat, more) if note)
    body += "".join(f"<h2>{escape(name)}</h2>\n{content}\n" for name, content in sections.items())
    title = escape(request.title)
    head = f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    path.write_text(
        f'<!doctype html>\n<html lang="en">{head}\n<h1>{title}</h1>\n{body}</html>\n', "utf-8", "replace"
    )


def _regions(request: Export, frame: StoredFrame) -> str:
    """Their table, and the course of the map that is shown."""
    from flimfuse.runs.inspection import Inspection

    regions, name = request.regions_at(frame), request.map_of(frame).removesuffix("_std")
    rows = region_rows(Inspection(frame), regions)
    header = ["", *(column.replace("_", " ") for column in rows[0])]
    table = _table(header, ([number + 1, *row.values()] for number, row in enumerate(rows)))
    table, series = f'<div class="wide">{table}</div>', request.through(frame)
    if len(series) < 2 or not has_lifetime(request.results) or frame.record.camera_only:
        return table
    name = name if name in request.results.recipe.upsampled else "lifetime"
    series, shape = series[:: math.ceil(len(series) / _POINTS_IN_TIME)], request.results.shape
    masks = [region.mask(shape) for region in regions] or [np.ones(shape, bool)]
    means = [Inspection(other).means(masks, name) for other in request.each(series)]
    courses = np.array([[(mean.lifetime, mean.lifetime_std) for mean in row] for row in means])
    times_s, names = [other.time_s for other in series], [str(row["region"]) for row in rows]
    figure = courses_figure(times_s, courses, names, map_label(name), request.marks)
    return table + _picture(figure, f"{map_label(name)} over time")


def _accounts(request: Export) -> dict[str, Any]:
    run = request.run
    return {
        "positions": ", ".join(request.stacks.positions),
        "channels": ", ".join(request.stacks.channels) or None,
        "stored": len(run),
        "processed": sum(frame.processed for frame in run),
        "failed": sum(isinstance(run.outcome(frame, request.results), Failure) for frame in run.frames),
        "dropped": sum(drop.count for drop in run.dropped),
        "causes of drops": "; ".join(sorted({drop.cause for drop in run.dropped})) or "none",
        "recording": (run.ended.error or "finished") if run.ended else "under way, or killed",
    }


def _quality(request: Export) -> str:
    """The held-out errors are in ns, and include the samples' own noise."""
    figures: dict[str, list[float]] = {}
    for frame in request.frames:
        for name, value in frame.quality.items():
            figures.setdefault(name, []).append(value)
    rows = (
        [name.replace("_", " "), *np.quantile(values, [0.5, 0, 1]).tolist()]
        for name, values in figures.items()
    )
    note = (
        "<p>The camera helps where the held-out error is below the interpolation error. Both are in ns.</p>"
    )
    table = _table(["over the frames", "median", "least", "most"], rows) if figures else "<p>No figures.</p>"
    return table + (note if "held_out_error" in figures else "")


def _calibration(request: Export, frame: StoredFrame) -> str:
    """That of the frame's channel."""
    from flimfuse.processing.calibration import report

    number = frame.record.registration
    known = request.run.calibrations(request.results.calibration).of_channel(number)
    facts = {
        "timing": report.spad_summary(known.spad) if known.spad else "none: found from each frame",
        "measured response": "given" if known.irf else "none given",
        "camera": report.camera_summary(known.camera) if known.camera else "none",
        "registration": request.results.registrations[number].model_dump(exclude_none=True),
    }
    if not has_lifetime(request.results):
        return _facts({"camera": facts["camera"]})
    if frame.record.camera_only:
        return _facts({name: facts[name] for name in ("camera", "registration")})
    return _facts(facts) + (_picture(spad_figure(known.spad), "The timing calibration") if known.spad else "")


def _picture(figure: Figure, description: str, dpi: int = 110) -> str:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=dpi)
    return (
        f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}">'
    )


def _facts(values: dict[str, Any]) -> str:
    return _table([], _flattened(values))


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value not in (None, [], ()):
            yield f"{prefix}{name}", value


def _table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        texts = (
            f"{cell:.5g}".replace("nan", "–") if isinstance(cell, float) else str(cell) for cell in cells
        )
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>\n"

    return "<table>" + line("th", header) + "".join(line("td", row) for row in rows) + "</table>"
