"""What a client sees of the microscope, and the positions that it has marked."""

import json
from itertools import count

from pydantic import Field

from flimfuse.acquisition.focusing import autofocus_methods
from flimfuse.acquisition.rig import Rig
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.messages import Controls, MarkedPosition, MarkPosition
from flimfuse.core.model import Model
from flimfuse.core.text import read_text
from flimfuse.storage.disk import write_file

POSITIONS = "positions.json"
"""In the data folder, so that marks outlast the daemon. It is a useq sequence of its own."""
_MOST_POSITIONS = 1000
"""As many as one message can list, with the longest names."""


class _Marked(Model):
    stage_positions: tuple[MarkedPosition, ...] = Field((), max_length=_MOST_POSITIONS)


def controls_of(rig: Rig) -> Controls:
    (x, y, z), presets, channel = rig.microscope.position(), rig.presets, rig.presets.current()
    names = presets.names()
    return Controls(
        x=x,
        y=y,
        z=z,
        channel=presets.label(channel) if channel else None,
        channels=names,
        camera_only=tuple(name for name in names if rig.settings.of_channel(presets.group, name).camera_only),
        autofocus=autofocus_methods(rig),
        fps=rig.settings.acquisition.fps,
        positions=marked_positions(rig),
    )


def marked_positions(rig: Rig) -> tuple[MarkedPosition, ...]:
    path = rig.settings.data_folder / POSITIONS
    try:
        values = json.loads(read_text(path)) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise FlimfuseError(f"{path} is not valid JSON: {error}. Mend it, or forget all positions.") from None
    return _Marked.checked(values, str(path)).stage_positions


def mark_position(rig: Rig, order: MarkPosition) -> None:
    """A name that is marked again keeps its place in the list."""
    known = {} if order.forget and not order.name else {each.name: each for each in marked_positions(rig)}
    if not order.forget:
        name = order.name or next(f"P{n}" for n in count(len(known) + 1) if f"P{n}" not in known)
        x, y, z = rig.microscope.position()
        if x is None and z is None:
            raise FlimfuseError("The rig has neither an XY stage nor a focus drive.")
        known[name] = MarkedPosition(name=name, x=x, y=y, z=z)
    elif order.name and not known.pop(order.name, None):
        raise FlimfuseError(f"No position is marked as {order.name!r}.")
    marked = _Marked.checked({"stage_positions": tuple(known.values())}, "The marked positions")
    (folder := rig.settings.data_folder).mkdir(parents=True, exist_ok=True)
    write_file(folder / POSITIONS, marked.model_dump_json(indent=1, exclude_none=True).encode())
