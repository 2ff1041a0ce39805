"""A frame as the view shows it: its map with a colour bar and scale bar, its regions and its caption."""

from pathlib import Path

import numpy as np

from flimfuse.export.request import Export, last_mark
from flimfuse.export.view import map_label
from flimfuse.plotting.painting import Limits, rising
from flimfuse.plotting.plate import Plate, usual_limits
from flimfuse.storage.run.reader import StoredFrame

_PRINT_DPI = 300
_FRAMES_FOR_LIMITS = 7  # odd, so as not to fall in with two positions that take turns


class Plates:
    """A plate for each channel. Its colour bar suits all those of ``frames`` that are of the channel."""

    def __init__(self, request: Export, frames: list[StoredFrame]) -> None:
        self._request, self._frames = request, frames
        self._plates: dict[int, Plate] = {}

    def of(self, frame: StoredFrame) -> Plate:
        """The plate of the frame's channel, which shows this frame until it is asked for another."""
        request, view, images = self._request, self._request.view, self._images(frame)
        if plate := self._plates.get(channel := self._channel(frame)):
            plate.show(*images)
        else:
            look = (
                request.run.info.simulated,
                view.colours,
                self._limits(frame),
                map_label(request.map),
                view.shading,
            )
            plate = self._plates[channel] = Plate(images[0], images[1], request.grid, *look)
        since_s, mark = last_mark(request.marks, frame.time_s)
        plate.caption(
            f"{frame.time_s:.2f} s" if len(frame.run) > 1 else "",
            request.stacks.caption(frame.record.index),
            mark and f"{since_s:.1f} s after {mark}",
        )
        plate.outline((r.name, r.corners) for r in (request.regions_at(frame) if view.outline else ()))
        return plate

    def _channel(self, frame: StoredFrame) -> int:
        return self._request.stacks.place_of(frame.record.index).channel

    def _images(self, frame: StoredFrame) -> tuple[np.ndarray, np.ndarray | None]:
        name = self._request.map_of(frame)
        return frame.intensity, None if name == "intensity" else frame.image(name)

    def _limits(self, frame: StoredFrame) -> Limits:
        """The view's range is that of its map, which a camera-only channel may not have."""
        request, view = self._request, self._request.view
        low, high = (view.low, view.high) if request.map_of(frame) == request.map else (None, None)
        if low is None or high is None:
            frames = [other for other in self._frames if self._channel(other) == self._channel(frame)]
            spread = np.unique(np.linspace(0, len(frames) - 1, _FRAMES_FOR_LIMITS).round().astype(int))
            images = (self._images(frames[number]) for number in spread)
            ends = [usual_limits(*two) for two in images if two[1] is None or np.isfinite(two[1]).any()]
            lows, highs = zip(*ends or [(0.0, 1.0)], strict=True)
            low, high = min(lows) if low is None else low, max(highs) if high is None else high
        return rising(low, high)


def write_png(request: Export, path: Path) -> None:
    Plates(request, [request.shown]).of(request.shown).save(path, _PRINT_DPI)
