"""The page's files, and the requests that it makes."""

import json
import mimetypes
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pydantic_core
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from flimfuse.acquisition.client import Client
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.plotting.painting import COLOUR_MAPS, colour_table
from flimfuse.processing.analysis.regions import Regions, drawn_regions
from flimfuse.viewer import analysis, driving
from flimfuse.viewer.guard import Guard
from flimfuse.viewer.layers import draw
from flimfuse.viewer.questions import AtPoint, Download, OfFrame, OfPhasor, OfRegions, Wanted
from flimfuse.viewer.source import Shown, Source

_Asked = TypeVar("_Asked", bound=Model)
_WAIT_S, _POLL_S = 0.5, 0.03


def make_app(source: Source) -> Starlette:
    """Every request under /api is a POST of JSON. Those about a run name it, as ``?run=``."""

    def client() -> Client:
        if source.client is None:
            raise FlimfuseError("This viewer controls no daemon. Start it with --connect.")
        return source.client

    def about_run(name: str, kind: type[_Asked], answer: Callable[[Shown, _Asked], Any]) -> Route:
        def checked(request: Request, asked: _Asked) -> Any:
            shown = source.shown
            if shown is not None and request.query_params.get("run") == shown.key:
                try:
                    return answer(shown, asked)
                except (FlimfuseError, OSError):
                    if shown.run.path.exists():  # a preview is deleted when the next run starts
                        raise
            return _json({"error": "That run is no longer on show."}, 409)

        return _route(name, kind, checked)

    def register(shown: Shown, points: driving.Points) -> str:
        if shown.key not in [run.path for run in client().status().runs]:
            raise FlimfuseError("Pick points on a run or preview of this daemon.")
        return driving.register_by_points(shown.run, points)

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    routes = [
        _route("state", Model, lambda *_: source.state()),
        _route("colours", Model, lambda *_: {name: colour_table(name)[::15] for name in COLOUR_MAPS}),
        _route("order", driving.Order, lambda _, order: driving.obey(client(), order)),
        about_run("picture", Wanted, _picture),
        about_run("point", AtPoint, lambda shown, q: analysis.point(shown, q.frame, q.y, q.x, q.count)),
        about_run(
            "figures",
            OfRegions,
            lambda shown, q: analysis.region_figures(shown, q.frame, q.regions, q.selected),
        ),
        about_run("courses", OfRegions, lambda shown, q: analysis.courses(shown, q.frame, q.regions)),
        about_run("phasor", OfPhasor, lambda shown, q: analysis.phasor(shown, q.frame, q.circle)),
        about_run("load", OfFrame, lambda shown, q: analysis.detector_load(shown, q.frame)),
        about_run("regions", Model, lambda shown, _: drawn_regions(shown.run.path)),
        about_run("keep-regions", Regions, lambda shown, regions: driving.keep_regions(shown.run, regions)),
        about_run("register", driving.Points, register),
        about_run("export", Download, _download),
        Mount("/", StaticFiles(directory=Path(__file__).resolve().with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(Guard)])


def _route(name: str, kind: type[_Asked], answer: Callable[[Request, _Asked], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            asked = kind.checked(await request.json(), "The request")
        except (FlimfuseError, ValueError, RecursionError, ClientDisconnect) as error:
            return _json({"error": str(error)}, 400)
        try:
            found = await run_in_threadpool(answer, request, asked)
        except (FlimfuseError, OSError) as error:
            return _json({"error": str(error)}, 400)
        return found if isinstance(found, Response) else _json(found)

    return Route(f"/api/{name}", endpoint, methods=["POST"])


def _json(content: Any, status: int = 200) -> Response:
    body = pydantic_core.to_json(content, inf_nan_mode="null", fallback=lambda array: array.tolist())
    return Response(body, status, media_type="application/json")


def _picture(shown: Shown, wanted: Wanted) -> Response:
    """The page asks for one picture at a time, so a slow browser just skips frames."""
    if wanted.frame is None and wanted.place is None:
        index = _newest(shown, wanted.after)
        if index is None:
            return Response(status_code=204)
        try:
            picture = draw(shown, index, wanted.look)
        except FlimfuseError:  # a preview's last result may be gone already
            picture = draw(shown, index := shown.last(), wanted.look)
    else:
        index = shown.stacks.frame_at(wanted.place) if wanted.place else wanted.frame
        if index is None:
            raise FlimfuseError("No frame was stored at this position, z and time.")
        picture = draw(shown, index, wanted.look)
    frame = shown.frame(index)
    facts = picture.facts | {"frame": index, "layer": picture.layer, "shape": picture.shape}
    facts |= {"place": shown.stacks.place_of(index)._asdict(), "time_s": frame.time_s}
    facts |= {
        "site": shown.stacks.place_of(index).position if frame.record.step.keys() & {"p", "g"} else None
    }
    facts |= {"processed": frame.processed, "quality": frame.quality, "stage_um": frame.record.stage_um}
    kind = "image/png" if wanted.lossless else "image/jpeg"
    return Response(picture.encoded(wanted.lossless), headers={"X-Facts": json.dumps(facts)}, media_type=kind)


def _newest(shown: Shown, after: int | None) -> int | None:
    deadline = time.monotonic() + _WAIT_S
    while True:
        shown.refresh()
        if (index := shown.newest()) not in (-1, after):
            return index
        if time.monotonic() > deadline:
            return None
        time.sleep(_POLL_S)


def _download(shown: Shown, asked: Download) -> Response:
    from flimfuse.export.forms import FORMS, export_run

    if asked.ending not in FORMS:
        raise FlimfuseError(f"There is no export to {asked.ending!r}.")
    folder = tempfile.TemporaryDirectory(prefix="flimfuse-")
    path = Path(folder.name, f"export{asked.ending}")
    try:
        export_run(shown.run.path, path, **asked.model_dump(exclude={"ending"}))
    except BaseException:
        folder.cleanup()
        raise
    return FileResponse(path, background=BackgroundTask(folder.cleanup))
