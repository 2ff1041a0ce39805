"""Exporting a run in the form that a file's name asks for."""

from collections.abc import Callable
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.export import pictures, report, table, tiff
from flimfuse.export.request import Export
from flimfuse.plotting.painting import colour_map
from flimfuse.processing.analysis.regions import drawn_regions, read_regions
from flimfuse.storage.disk import drafting, refuse_existing
from flimfuse.storage.run.reader import open_run

FORMS: dict[str, Callable[[Export, Path], None]] = {
    ".phasor.tif": tiff.write_phasors,
    ".phasor.ome.tif": tiff.write_phasors,
    ".tif": tiff.write_images,
    ".png": pictures.write_png,
    ".mp4": pictures.write_movie,
    ".avi": pictures.write_movie,
    ".csv": table.write_table,
    ".html": report.write_report,
}


def export_run(
    run: str | Path,
    out: str | Path,
    *,
    frame: int | None = None,
    results: str | None = None,
    regions: str | Path | None = None,
    regions_at: int | None = None,
    low_ns: float | None = None,
    high_ns: float | None = None,
    colours: str = "viridis",
    fps: float = 10.0,
    progress: Progress = silent,
) -> None:
    """Write a run's results to ``out``, which must be new and appears only once it is whole.

    Its ending picks one of ``FORMS``. ``frame`` exports that frame alone, and ``results`` names an earlier
    set. ``regions`` is a ``regions.json`` or ImageJ's ROIs, to use in place of the run's own, and
    ``regions_at`` the position that they all belong to. ``low_ns`` and ``high_ns`` fix the colour bar.
    """
    out = Path(out).expanduser()
    name = out.name.lower().replace(".tiff", ".tif")
    ending = next((ending for ending in FORMS if name.endswith(ending)), None)
    if ending is None:
        raise FlimfuseError(f"{out} names no form of export. End it with one of {', '.join(FORMS)}.")
    refuse_existing(out)
    colour_map(colours)
    opened = open_run(run, results)
    if opened.results is None:
        raise FlimfuseError(f"{run} holds raw data only. {opened.info.withheld or ''}".strip())
    outlines = read_regions(Path(regions)) if regions else drawn_regions(opened.path)
    if regions_at is not None:
        outlines = tuple(region.changed(position=regions_at) for region in outlines)
    request = Export(opened, opened.results, frame, outlines, low_ns, high_ns, colours, fps, progress)
    with drafting(out, ending) as draft:
        FORMS[ending](request, draft)
