"""A plan as the places, channels and times at which frames are taken."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from flimfuse.acquisition.readiness import move_calibration
from flimfuse.acquisition.rig import Rig
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_FRAMES
from flimfuse.core.plan import Plan
from flimfuse.registration.layout import field_shape

if TYPE_CHECKING:
    import useq


@dataclass(frozen=True)
class Step:
    """``frames`` frames (None: until stopped) at one place, whose name is ``position``.

    ``due_s`` counts from the last step with ``restarts_clock``. ``z_um`` lies ``off_focus_um`` from where the
    channel is meant to be in focus, as the planes of a stack do.
    """

    frames: int | None
    index: dict[str, int] = field(default_factory=dict)
    due_s: float = 0.0
    restarts_clock: bool = False
    xy_um: tuple[float | None, float | None] = (None, None)
    z_um: float | None = None
    position: str | None = None
    off_focus_um: float = 0.0


def with_field_size(plan: Plan, rig: Rig) -> Plan:
    """The same plan, with the size of a tile filled in from the calibration if its grid lacks one."""
    sequence = plan.sequence or {}
    grid, sides = sequence.get("grid_plan"), ("fov_width", "fov_height")
    if not (grid and isinstance(grid, dict) and any(grid.get(side) is None for side in sides)):
        return plan
    sizes = {side: um for side, um in zip(sides, _field_um(rig), strict=True) if grid.get(side) is None}
    return plan.changed(sequence=sequence | {"grid_plan": grid | sizes})


def sequence_of(plan: Plan) -> "useq.MDASequence | None":
    if plan.sequence is None:
        return None
    from flimfuse.acquisition.sequences import read_sequence  # useq is slow to import

    return read_sequence(plan.sequence)


def plan_steps(plan: Plan, rig: Rig) -> tuple[Iterator[Step], int | None]:
    """The steps, and how many frames they make. A plan that the rig cannot follow is refused here."""
    if (sequence := sequence_of(plan)) is None:
        z_um = rig.microscope.position()[2] if plan.autofocus else None
        return iter([Step(plan.frames, z_um=z_um)]), plan.frames
    from flimfuse.acquisition.sequences import count_steps

    sequence, frames = (
        _placed(sequence, rig, bool(plan.autofocus or sequence.autofocus_plan)),
        plan.frames or 1,
    )
    if (total := frames * count_steps(sequence)) > MAX_FRAMES:
        raise FlimfuseError(f"The plan has {total:,} frames; the limit is {MAX_FRAMES:,}.")
    return _steps(sequence, frames), total


def _steps(sequence: "useq.MDASequence", frames: int) -> Iterator[Step]:
    depths = [*sequence.z_plan] if sequence.z_plan else []
    for event in sequence:
        index, z_um = {str(axis): i for axis, i in event.index.items()}, event.z_pos
        if z_um is not None and sequence.channels and not depths:  # useq adds it only within a stack
            z_um += sequence.channels[index["c"]].z_offset
        yield Step(
            frames,
            index,
            due_s=event.min_start_time or 0.0,
            restarts_clock=event.reset_event_timer,
            xy_um=(event.x_pos, event.y_pos),
            z_um=z_um,
            position=event.pos_name,
            off_focus_um=depths[index["z"]] if depths else 0.0,
        )


def _placed(sequence: "useq.MDASequence", rig: Rig, focuses: bool) -> "useq.MDASequence":
    """Relative plans without a position centre on where the stage is."""
    import useq

    positions, (x, y, z) = list(sequence.stage_positions), rig.microscope.position()
    grid = sequence.grid_plan
    from_z = focuses or sequence.z_plan or any(channel.z_offset for channel in sequence.channels)
    if x is None and (grid or any(p.x is not None or p.y is not None for p in positions)):
        raise FlimfuseError("The sequence moves in x and y, but the rig has no XY stage.")
    if z is None and (from_z or any(p.z is not None for p in positions)):
        raise FlimfuseError("The sequence moves in z, but the rig has no focus drive.")
    if focuses and sequence.z_plan and not sequence.z_plan.is_relative:
        raise FlimfuseError("An autofocus needs a z_plan that is relative to the focus, such as a range.")
    here = {"x": x, "y": y} if grid and grid.is_relative else {}
    here |= {"z": z} if from_z else {}
    placed = [
        position.model_copy(update={axis: at for axis, at in here.items() if getattr(position, axis) is None})
        for position in positions or ([useq.Position()] if here else [])
    ]
    order = sequence.axis_order if "p" in sequence.axis_order else ("p", *sequence.axis_order)
    return sequence.replace(stage_positions=placed, axis_order=order, autofocus_plan=None)


def _field_um(rig: Rig) -> tuple[float, float]:
    """How far the stage moves along its x, and along its y, before the SPAD array's field is left behind."""
    now = rig.circumstances()
    try:
        pitches_per_um = move_calibration(rig.settings, now, rig.built_in, "stage").pitches_per_um
    except FlimfuseError as error:
        raise FlimfuseError(
            f"{error} Or give the grid_plan a tile's fov_width and fov_height in µm."
        ) from None
    pitches = field_shape(rig.settings.spad.layout, (now.spad_shape[0], now.spad_shape[1]))
    width, height = 1 / (np.abs(pitches_per_um) / np.reshape(pitches, (2, 1))).max(axis=0)
    return float(width), float(height)
