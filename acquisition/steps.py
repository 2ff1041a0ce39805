"""A plan as the places and times at which frames are taken."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import ValidationError

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_FRAMES
from flimfuse.core.plan import Plan

if TYPE_CHECKING:
    import useq


@dataclass(frozen=True)
class Step:
    """``frames`` frames (None: until stopped) at one place.

    ``due_s`` counts from the last step with ``restarts_clock``.
    """

    frames: int | None
    index: dict[str, int] = field(default_factory=dict)
    due_s: float = 0.0
    restarts_clock: bool = False
    xy_um: tuple[float | None, float | None] = (None, None)
    z_um: float | None = None


def plan_steps(plan: Plan, stage_um: tuple[float | None, ...]) -> tuple[Iterator[Step], int | None]:
    """The steps, and how many frames they make. A plan that the rig cannot follow is refused here.

    Relative z and grid plans with no position of their own centre on ``stage_um``, where the stage stands.
    """
    if plan.sequence is None:
        return iter([Step(plan.frames)]), plan.frames
    sequence = _sequence(plan.sequence, stage_um)
    frames = plan.frames or 1
    steps = (
        Step(
            frames,
            index={str(axis): i for axis, i in event.index.items()},
            due_s=event.min_start_time or 0.0,
            restarts_clock=event.reset_event_timer,
            xy_um=(event.x_pos, event.y_pos),
            z_um=event.z_pos,
        )
        for event in sequence
    )
    total = frames * _count(sequence)
    if total > MAX_FRAMES:
        raise FlimfuseError(f"The plan has {total:,} frames; the limit is {MAX_FRAMES:,}.")
    return steps, total


def _sequence(values: dict, stage_um: tuple[float | None, ...]) -> "useq.MDASequence":
    import useq

    followed = {"axis_order", "stage_positions", "grid_plan", "time_plan", "z_plan", "metadata", "uid"}
    if unknown := sorted(name for name, value in values.items() if name not in followed and value):
        raise FlimfuseError(
            f"A sequence may have {', '.join(sorted(followed))}, but not {', '.join(unknown)}."
        )
    try:
        places = [
            tuple(place) if isinstance(place, list) else place
            for place in values.get("stage_positions") or ()
        ]
        sequence = useq.MDASequence.model_validate(values | {"stage_positions": places})
    except (ValidationError, ValueError, TypeError) as error:
        parts = (
            sorted({str(p["loc"][0]) for p in error.errors() if p["loc"]})
            if isinstance(error, ValidationError)
            else []
        )
        raise FlimfuseError(f"The sequence is not valid useq: check {', '.join(parts) or error}.") from None
    positions, (x, y, z) = tuple(sequence.stage_positions), stage_um
    grid = sequence.grid_plan
    if not (positions or grid or sequence.time_plan or sequence.z_plan):
        raise FlimfuseError("The sequence is empty.")
    if any(position.sequence for position in positions):
        raise FlimfuseError(
            "Positions with sequences of their own are not supported. Take them as separate runs."
        )
    if grid and not (grid.fov_width and grid.fov_height):
        raise FlimfuseError("A grid_plan needs fov_width and fov_height: the size of one tile in µm.")
    if x is None and (grid or any(p.x is not None or p.y is not None for p in positions)):
        raise FlimfuseError("The sequence moves in x and y, but the rig has no XY stage.")
    if z is None and (sequence.z_plan or any(p.z is not None for p in positions)):
        raise FlimfuseError("The sequence moves in z, but the rig has no focus drive.")
    here = {"x": x, "y": y} if grid else {}
    here |= {"z": z} if sequence.z_plan else {}
    placed = [
        position.model_copy(
            update={axis: value for axis, value in here.items() if getattr(position, axis) is None}
        )
        for position in positions or ([useq.Position()] if here else [])
    ]
    return sequence.replace(stage_positions=placed)


def _count(sequence: "useq.MDASequence") -> int:
    sizes = [
        sequence.time_plan.num_timepoints() if sequence.time_plan else 1,
        sequence.z_plan.num_positions() if sequence.z_plan else 1,
        sequence.grid_plan.num_positions() if sequence.grid_plan else 1,
        len(sequence.stage_positions) or 1,
    ]
    return math.prod(sizes)
