"""Which frame a page means, and its picture with all that labels it."""

import json
import time
from typing import Any

from pydantic import Field
from starlette.responses import Response

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.export.stacks import Place
from flimfuse.viewer.layers import Look, draw
from flimfuse.viewer.shown import Gone, Shown, is_missing

_WAIT_S, _POLL_S = 0.5, 0.03
_LET_GO = "A preview keeps only its latest frames."


class Where(Model):
    """A ``Place``. Without a time, it is the newest frame at whichever axes are given."""

    position: int | None = Field(None, ge=0)
    z: int | None = Field(None, ge=0)
    time: int | None = Field(None, ge=0)
    channel: int | None = Field(None, ge=0)


class Wanted(Model):
    """A picture of ``frame``, or else of that at ``place``, once its stamp is not ``after``.

    The newest frame is one with a result, unless it may be ``unprocessed``.
    """

    frame: int | None = Field(None, ge=0)
    place: Where = Where()
    unprocessed: bool = False
    after: str | None = None
    look: Look = Look()
    lossless: bool = False


def picture(shown: Shown, wanted: Wanted) -> Response:
    """The facts travel in a header. A frame that cannot be shown has no picture, and facts that say why."""
    deadline, version = time.monotonic() + _WAIT_S, None
    while True:
        shown.refresh()
        if version != (version := shown.version):
            index = _meant(shown, wanted, not wanted.unprocessed)
            if _stamp(shown, index) != wanted.after:
                break
        if time.monotonic() > deadline:
            return Response(status_code=204)
        time.sleep(_POLL_S)
    body, facts = _drawn(shown, index, wanted)
    if facts.get("problem") == _LET_GO and wanted.place.time is None:  # its last result is gone already
        body, facts = _drawn(shown, _meant(shown, wanted, False), wanted)
        if not body:
            raise Gone(_LET_GO)
    facts["newest_result"] = _labels(shown, _meant(shown, wanted, True)) if wanted.unprocessed else None
    kind = "image/png" if wanted.lossless else "image/jpeg"
    return Response(body, headers={"X-Facts": json.dumps(facts)}, media_type=kind)


def _meant(shown: Shown, wanted: Wanted, processed: bool) -> int | None:
    if wanted.frame is not None:
        return shown.frame(wanted.frame).record.index
    if wanted.place.time is None:
        return shown.newest(processed, **dict(wanted.place))
    return shown.stacks.frame_at(_place(wanted.place))


def _place(where: Where) -> Place:
    return Place(**{axis: at or 0 for axis, at in where})


def _stamp(shown: Shown, index: int | None) -> str:
    return "none" if index is None else shown.stamp(index)


def _labels(shown: Shown, index: int | None) -> dict[str, Any]:
    if index is None:
        return {"frame": None, "stamp": _stamp(shown, index), "processed": False}
    frame, place = shown.frame(index), shown.stacks.place_of(index)
    return {
        "frame": index,
        "stamp": _stamp(shown, index),
        "processed": frame.processed,
        "camera_only": frame.record.camera_only and not shown.run.camera_only,
        "place": place._asdict(),
        "series": f"{place.position}/{place.z}/{place.channel}/{shown.edition}",
        "site": place.position if frame.record.step.keys() & {"p", "g"} else None,
        "where": shown.stacks.caption(index),
        "time_s": frame.time_s,
        "stage_um": frame.record.stage_um,
        "quality": frame.quality,
    }


def _drawn(shown: Shown, index: int | None, wanted: Wanted) -> tuple[bytes, dict[str, Any]]:
    facts = {"place": _place(wanted.place)._asdict()} | _labels(shown, index)
    if index is None:
        why = "It is still to come, or was dropped." if shown.writing else "It was dropped, or never taken."
        return b"", facts | {"problem": f"No frame is stored here. {why}"}
    try:
        drawn = draw(shown, index, wanted.look)
    except FlimfuseError as error:
        return b"", facts | {"problem": _LET_GO if shown.preview and is_missing(error) else str(error)}
    return drawn.encoded(wanted.lossless), facts | drawn.facts
