"""The page's files, and the requests that it makes."""

import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pydantic_core
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.model import Model
from flimfuse.plotting.painting import COLOUR_MAPS, colour_table
from flimfuse.viewer import analysis, downloads, driving, pacing, pictures, regions, registering, traces
from flimfuse.viewer.guard import Guard
from flimfuse.viewer.shown import Gone, Shown
from flimfuse.viewer.source import Source

_Asked = TypeVar("_Asked", bound=Model)


class Showing(Model):
    chosen: str | None = None
    last: str | None = None


def make_app(source: Source, ends_with_daemon: bool = False) -> Starlette:
    """Every request under /api is a POST of JSON. Those about a run name it, as ``?run=``."""

    def driver() -> driving.Driver:
        if source.driver is None:
            raise FlimfuseError("This viewer controls no daemon. Start it with --connect.")
        return source.driver

    def about_run(name: str, kind: type[_Asked], answer: Callable[[Shown, _Asked], Any]) -> Route:
        def paced(request: Request, asked: _Asked) -> Response:
            key, clock = request.query_params.get("run", ""), pacing.clock_of(name)
            start = clock()
            with source.reading(key) as shown:
                response = _response(answer(shown, asked))
            rest_s = pacing.rest_s(name, clock() - start, shown.behind)
            response.headers["X-Rest-Ms"] = f"{1000 * rest_s:.0f}"
            return response

        return _route(name, kind, paced)

    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    own = {"ends_with_daemon": ends_with_daemon}
    routes = [
        _route("state", Showing, lambda _, asked: source.state(asked.chosen, asked.last) | own),
        _route("runs", Model, lambda *_: source.runs()),
        _route("colours", Model, lambda *_: {name: colour_table(name)[::15] for name in COLOUR_MAPS}),
        _route("order", driving.Order, lambda _, order: driver().obey(order)),
        _route("controls", Model, lambda *_: driver().controls()),
        _route("plan-file", driving.PlanFile, lambda _, file: driving.sequence_in(file)),
        about_run("picture", pictures.Wanted, pictures.picture),
        about_run("point", analysis.AtPoint, analysis.point),
        about_run("phasor", analysis.OfPhasor, analysis.phasor),
        about_run("load", analysis.OfFrame, analysis.detector_load),
        about_run("figures", traces.OfRegions, traces.region_figures),
        about_run("courses", traces.OfRegions, traces.courses),
        about_run("cells", traces.OfCells, traces.cells),
        about_run(
            "regions", regions.Edits, lambda shown, asked: regions.edit_regions(shown.run, asked.edits)
        ),
        about_run("register", registering.Points, lambda shown, points: driver().register(shown, points)),
        about_run("export", downloads.Download, downloads.download),
        Mount("/", StaticFiles(directory=Path(__file__).resolve().with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(Guard)])


def _route(name: str, kind: type[_Asked], answer: Callable[[Request, _Asked], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            asked = kind.checked(await request.json(), "The request")
        except (FlimfuseError, ValueError, RecursionError, ClientDisconnect) as error:
            return _response({"error": str(error)}, 400)
        try:
            return _response(await run_in_threadpool(answer, request, asked))
        except (FlimfuseError, OSError) as error:
            return _response({"error": describe(error)}, 409 if isinstance(error, Gone) else 400)

    return Route(f"/api/{name}", endpoint, methods=["POST"])


def _response(content: Any, status: int = 200) -> Response:
    if isinstance(content, Response):
        return content
    body = pydantic_core.to_json(
        content, inf_nan_mode="null", fallback=lambda part: np.asarray(part).tolist()
    )
    return Response(body, status, media_type="application/json")
