"""Which frames of users' files belong together, when each was taken, and their sums."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.runs.raw import Raw
from flimfuse.storage.series import Moment

Place = dict[str, Any]
"""A frame's ``step``, ``time_s``, ``channel`` and ``stage_um``."""


def places_of(cubes: list[Moment], images: list[Moment], interval_s: float | None) -> list[Place]:
    """The cubes' steps, with what either file knows of them. ``interval_s`` overrules the files' times.

    Programs often call a stack's only axis z or c, so with an interval it is time.
    """
    if len(cubes) == 1:
        return [{}]
    if interval_s:
        cubes, images = ([_in_time(moment) for moment in side] for side in (cubes, images))
    places = []
    for number, (cube, image) in enumerate(zip(cubes, images, strict=True)):
        if cube.step != image.step and (len(cube.step) > 1 or cube.step.keys() == image.step.keys()):
            raise FlimfuseError(
                f"The images and the cubes do not pair up: frame {number} is at {image.step} in the one, "
                f"and at {cube.step} in the other. Is a file missing?"
            )
        time_s = image.time_s if cube.time_s is None else cube.time_s
        if interval_s:
            time_s = interval_s * cube.step.get("t", 0)
        elif time_s is None and "t" in cube.step:
            raise FlimfuseError(
                "The files do not say when their frames were taken, so this needs "
                "`flimfuse upsample --interval-s`, with the time between frames."
            )
        place = {"step": cube.step, "time_s": time_s or 0.0, "channel": cube.channel or image.channel}
        places.append(place | {"stage_um": (None, None, image.z_um if cube.z_um is None else cube.z_um)})
    return places


def _in_time(moment: Moment) -> Moment:
    return Moment({"t": next(iter(moment.step.values()))}) if len(moment.step) == 1 else moment


def sum_groups(places: list[Place], size: int) -> list[list[int]]:
    """The numbers of the frames that are added up: ``size`` in a row at one position, depth and channel.

    The last group at each may be smaller. They come in the order in which they are complete.
    """
    groups: dict[tuple, list[list[int]]] = {}
    for number, place in enumerate(places):
        where = sorted(item for item in place.get("step", {}).items() if item[0] != "t")
        here = groups.setdefault((*where, place.get("pauses")), [[]])
        if len(here[-1]) == size:
            here.append([])
        here[-1].append(number)
    return sorted((group for here in groups.values() for group in here), key=lambda group: group[-1])


def summed(frames: Iterable[Raw], groups: list[list[int]]) -> Iterator[Raw]:
    """Each group's photons added up, with the mean of its pictures and of its times."""
    owner = {number: group for group in groups for number in group}
    sums: dict[int, Raw] = {}
    turns: dict[tuple, int] = {}
    for number, raw in enumerate(frames):
        group = owner[number]
        if not isinstance(cube := raw.spad, Cube):
            raise FlimfuseError("Only cubes of photon counts can be summed.")
        assert raw.camera is not None
        camera, time_s = raw.camera / np.float32(len(group)), raw.place.get("time_s", 0) / len(group)
        cube = replace(cube, counts=cube.counts.astype(np.uint32))
        if before := sums.pop(group[0], None):
            assert isinstance(before.spad, Cube)
            camera, time_s, cube = camera + before.camera, time_s + before.place["time_s"], cube + before.spad
        total = Raw(camera, cube, raw.place | {"time_s": time_s})
        if number != group[-1]:
            sums[group[0]] = total
            continue
        step = {axis: index for axis, index in raw.place.get("step", {}).items() if axis != "t"}
        where = tuple(sorted(step.items()))
        turn = turns[where] = turns.get(where, -1) + 1
        yield replace(total, place=total.place | {"step": step | {"t": turn}})
