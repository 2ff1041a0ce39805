"""Reading a useq sequence. Whatever the rig could not follow to the letter is refused, by its name."""

import copy
import math
from datetime import timedelta
from typing import Any

import useq
from pydantic import ValidationError

from flimfuse.acquisition.sequence_keys import refuse_unknown, refuse_unused
from flimfuse.core.errors import FlimfuseError

AXES = {"t": "time_plan", "p": "stage_positions", "g": "grid_plan", "c": "channels", "z": "z_plan"}
_FOLLOWED = {*AXES.values(), "autofocus_plan", "axis_order", "metadata", "uid"}
_MOST_PLACES = 100_000
"""Of tiles, or of depths. They are laid out before the run starts."""


def read_sequence(values: dict[str, Any]) -> useq.MDASequence:
    refuse_unknown(values, [useq.MDASequence])
    if others := sorted(name for name, value in values.items() if name not in _FOLLOWED and value):
        raise FlimfuseError(
            f"A sequence may have {', '.join(sorted(_FOLLOWED))}, but not {', '.join(others)}."
        )
    sequence = parse_sequence(values)
    refuse_unused(values, sequence)
    if any(
        isinstance(place, list | tuple) and len(place) > 3 for place in values.get("stage_positions") or ()
    ):
        raise FlimfuseError("The sequence's stage_positions are (x, y, z), but one has more numbers.")
    used = [axis for axis, name in AXES.items() if values.get(name)]
    if not used:
        raise FlimfuseError("The sequence is empty.")
    if left_out := [axis for axis in used if axis not in sequence.axis_order]:
        raise FlimfuseError(
            f"The sequence has a {AXES[left_out[0]]}, but its axis_order lacks {left_out[0]}."
        )
    if any(position.sequence or position.properties for position in sequence.stage_positions):
        raise FlimfuseError(
            "Positions cannot have sequences or properties of their own. Take them as separate runs."
        )
    if any(channel.camera for channel in sequence.channels):
        raise FlimfuseError("A channel cannot have a camera of its own.")
    _check_ranges(sequence)
    return sequence


def parse_sequence(values: dict[str, Any]) -> useq.MDASequence:
    """As leniently as useq reads it, which is how the plans in older runs were followed."""
    given = copy.deepcopy(values)  # useq renames keys in place
    if isinstance(places := given.get("stage_positions"), list | tuple):
        given["stage_positions"] = [tuple(place) if isinstance(place, list) else place for place in places]
    try:
        sequence = useq.MDASequence.model_validate({name: value for name, value in given.items() if value})
    except (ValueError, TypeError) as error:
        problems = error.errors() if isinstance(error, ValidationError) else []
        parts = sorted({str(problem["loc"][0]) for problem in problems if problem["loc"]})
        raise FlimfuseError(f"The sequence is not valid useq: check {', '.join(parts) or error}.") from None
    return sequence


def count_steps(sequence: useq.MDASequence) -> int:
    """As many as it yields, which is not always what useq's own counts say. A grid needs its field size."""
    times = 1 + sum(phase.loops - 1 for phase in _phases(sequence))
    tiles, depths = _count_places("grid_plan", sequence.grid_plan), _count_places("z_plan", sequence.z_plan)
    at_one_place = sum(
        math.ceil(times / channel.acquire_every) * (depths if channel.do_stack else 1)
        for channel in sequence.channels
    )
    return (len(sequence.stage_positions) or 1) * tiles * (at_one_place or times * depths)


def _count_places(name: str, places: Any) -> int:
    if places is None:
        return 1
    if (count := places.num_positions()) > _MOST_PLACES:
        raise FlimfuseError(f"The sequence's {name} has {count:,} places; the limit is {_MOST_PLACES:,}.")
    _require(count := sum(1 for _ in places), f"{name} has no place in it")
    return count


def _phases(sequence: useq.MDASequence) -> list[Any]:
    plan = sequence.time_plan
    return [] if plan is None else list(getattr(plan, "phases", [plan]))


def _check_ranges(sequence: useq.MDASequence) -> None:
    for phase in _phases(sequence):
        given = vars(phase)  # its other fields are derived, by division
        for name in {"interval", "duration"} & given.keys():
            _require(given[name] >= timedelta(0), f"time_plan.{name} is negative")
        if "duration" in given:
            _require(given.get("loops") != 1, "time_plan.loops must be 2 or more to span a duration")
            _require(
                given.get("interval") != timedelta(0), "time_plan.interval must be above 0 to fill a duration"
            )
    if depths := vars(sequence.z_plan) if sequence.z_plan else {}:
        _require(depths.get("top", 0) >= depths.get("bottom", 0), "z_plan.top lies below its bottom")
        _require(depths.get("range", 0) >= 0, "z_plan.range is negative")
        _require(depths.get("step", 1) > 0, "z_plan.step must be above 0; go_up sets the direction")
    if focus := sequence.autofocus_plan:
        _require(focus.axes and {*focus.axes} <= {*"tpgc"}, "autofocus_plan.axes must be among t, p, g and c")
    if grid := vars(sequence.grid_plan) if sequence.grid_plan else {}:
        _require(max(grid.get("overlap", [0])) < 100, "grid_plan.overlap must be under 100 per cent")
        for name in ("fov_width", "fov_height"):
            _require(grid[name] is None or grid[name] > 0, f"grid_plan.{name} must be above 0")


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise FlimfuseError(f"The sequence's {problem}.")
