"""Exporting a run in the form that a file's name asks for."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.export import movies, pictures, report, table, tiff
from flimfuse.export.previews import held_still
from flimfuse.export.request import Export
from flimfuse.export.stacks import number_of
from flimfuse.export.view import View, unit_of
from flimfuse.processing.analysis.regions import Region, read_regions
from flimfuse.storage.disk import drafting, refuse_existing

FORMS: dict[str, Callable[[Export, Path], None]] = {
    ".phasor.tif": tiff.write_phasors,
    ".phasor.ome.tif": tiff.write_phasors,
    ".tif": tiff.write_images,
    ".png": pictures.write_png,
    ".mp4": movies.write_movie,
    ".avi": movies.write_movie,
    ".csv": table.write_table,
    ".html": report.write_report,
}


def export_run(
    run: str | Path,
    out: str | Path,
    *,
    results: str | None = None,
    regions: str | Path | Iterable[Region] | None = None,
    regions_at: int | str | None = None,
    low_ns: float | None = None,
    high_ns: float | None = None,
    progress: Progress = silent,
    **options: Any,
) -> None:
    """Write a run's results to ``out``, which must be new and appears only once it is whole.

    Its ending picks one of ``FORMS``, and the ``options`` are those of a ``View``. ``results`` names an
    earlier set. ``regions`` may be a ``regions.json`` or ImageJ's ROIs, and ``regions_at`` is the position
    that they all belong to. ``low_ns`` and ``high_ns`` are ``low`` and ``high`` for a map in nanoseconds.
    """
    out = Path(out).expanduser()
    name = out.name.lower().replace(".tiff", ".tif")
    ending = next((ending for ending in FORMS if name.endswith(ending)), None)
    if ending is None:
        raise FlimfuseError(f"{out} names no form of export. End it with one of {', '.join(FORMS)}.")
    refuse_existing(out)
    options["regions"] = read_regions(Path(regions)) if isinstance(regions, str | Path) else regions
    view = View.checked(options, "Options")
    if (view.low is not None and low_ns is not None) or (view.high is not None and high_ns is not None):
        raise FlimfuseError("Give each end of the colour bar once: with ns in its name, or without.")
    with held_still(run, results) as (opened, first):
        request = Export(opened, view.changed(low=low_ns, high=high_ns), progress, first)
        if (low_ns, high_ns) != (None, None) and not unit_of(request.map):
            raise FlimfuseError(f"The map {request.map} has no lifetimes in ns. Use --low and --high.")
        if regions_at is not None:
            position = number_of(regions_at, request.stacks.positions, "position")
            request.regions = tuple(region.changed(position=position) for region in request.regions)
        with drafting(out, ending) as draft:
            FORMS[ending](request, draft)
