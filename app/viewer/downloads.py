"""An export of what a page shows, as a file for the browser to save."""

import tempfile
from pathlib import Path

from starlette.background import BackgroundTask
from starlette.responses import FileResponse

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.export.view import View
from flimfuse.viewer.shown import Shown
from flimfuse.viewer.traces import CellSearch, live_cells

_OF_CELLS = ("-cells.csv", "-cells-traces.png")


class Download(Model):
    ending: str
    view: View = View()
    finding: CellSearch = CellSearch()


def download(shown: Shown, asked: Download) -> FileResponse:
    from flimfuse.export.forms import FORMS, export_run

    if asked.ending not in (*FORMS, *_OF_CELLS):
        raise FlimfuseError(f"There is no export to {asked.ending!r}.")
    folder = tempfile.TemporaryDirectory(prefix="flimfuse-")
    path = Path(folder.name, f"export{asked.ending}")
    try:
        if asked.ending in _OF_CELLS:
            _trace(
                shown, asked.finding, path.with_name(f"export{_OF_CELLS[0]}"), figures=path.suffix == ".png"
            )
        else:
            export_run(shown.run.path, path, **asked.view.given())
    except BaseException:
        folder.cleanup()
        raise
    return FileResponse(path, background=BackgroundTask(folder.cleanup))


def _trace(shown: Shown, finding: CellSearch, table: Path, figures: bool) -> None:
    """Found as the page has found them, so that the cells have the numbers that it shows."""
    from flimfuse.export.cells import trace_cells

    with shown.tracing:
        used = live_cells(shown, finding).finding
    trace_cells(shown.run.path, table, figures=figures, **(used.options if used else dict(finding)))
