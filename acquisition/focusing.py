"""Keeping a plan in focus. Each position remembers how far its focus was found from the plan's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from flimfuse.acquisition.motion import move_focus
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.sharpness import sharpest, sharpness
from flimfuse.acquisition.steps import Step
from flimfuse.acquisition.unrecorded import take_picture
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.plan import Autofocus
from flimfuse.drivers.protocol import Request
from flimfuse.registration.homography import corners, transform
from flimfuse.registration.layout import field_shape

if TYPE_CHECKING:
    import useq


def autofocus_methods(rig: Rig) -> tuple[Autofocus, ...]:
    if rig.microscope.position()[2] is None:
        return ()
    return ("hardware", "software") if rig.autofocus else ("software",)


class Focuser:
    """Without a ``method``, a sequence's ``plan`` means the hardware, as in useq; with neither it rests.

    The software one judges the part of the picture that lies under the SPAD array's ``field``.
    """

    def __init__(
        self, rig: Rig, method: Autofocus | None, plan: "useq.AxesBasedAF | None", field: Registration | None
    ) -> None:
        self._rig, self._method = rig, method or ("hardware" if plan else None)
        self._axes = plan.axes if plan else ("t", "p")
        self._offset = (plan.autofocus_motor_offset, plan.autofocus_device_name) if plan else (None, None)
        self._window = _under(field) if field else np.s_[:, :]
        self._found_um: dict[tuple, float] = {}
        self._last: list[int | None] | None = None
        if self._method and self._method not in (known := autofocus_methods(rig)):
            raise FlimfuseError(
                "The rig has no autofocus device. Use the software autofocus, or set one in the .cfg file."
                if known
                else "An autofocus needs a focus drive, and the rig has none."
            )
        if self._method == "software" and self._offset != (None, None):
            raise FlimfuseError("The autofocus_plan's offset and device are for the hardware autofocus.")
        if self._offset[1] and self._offset[1] not in rig.microscope.core.getLoadedDevices():
            raise FlimfuseError(f"The autofocus_plan names {self._offset[1]!r}, which the rig does not have.")

    def in_charge(self) -> AbstractContextManager[None]:
        """Of the focus drive, for the length of a run."""
        return self._rig.autofocus.released() if self._method and self._rig.autofocus else nullcontext()

    def corrected(self, step: Step) -> Step:
        """The step at the focus that was last found for its position."""
        return step if step.z_um is None else replace(step, z_um=step.z_um + self._drift_um(step))

    def focus_if_due(
        self, step: Step, request: Request, go_on: Callable[[], bool], should_stop: Callable[[], bool]
    ) -> None:
        """With the stage and the channel in place. After a FocusLost, the last focus holds.

        ``go_on`` sits out a pause between two pictures, and ``should_stop`` cuts one short.
        """
        at, before = [step.index.get(axis) for axis in self._axes], self._last
        self._last = at
        if not self._method or step.z_um is None or at == before:
            return
        planned_um = step.z_um - step.off_focus_um
        start_um = planned_um + self._drift_um(step)
        try:
            if self._method == "software":
                found_um = self._search(
                    start_um, go_on, partial(take_picture, self._rig, request, should_stop)
                )
            else:
                found_um = self._lock(start_um)
            self._found_um[self._place(step)] = self._found_um[()] = found_um - planned_um
        finally:
            move_focus(self._rig, step.z_um + self._drift_um(step))

    def _place(self, step: Step) -> tuple:
        return step.index.get("p"), step.index.get("g") if "g" in self._axes else None

    def _drift_um(self, step: Step) -> float:
        """A position that has not been focused yet takes the latest of any."""
        return self._found_um.get(self._place(step), self._found_um.get((), 0.0))

    def _lock(self, start_um: float) -> float:
        assert self._rig.autofocus
        move_focus(self._rig, start_um)
        self._rig.autofocus.focus(*self._offset)
        found_um = self._rig.microscope.position()[2]
        assert found_um is not None
        return found_um

    def _search(
        self, start_um: float, go_on: Callable[[], bool], take: Callable[[], np.ndarray | None]
    ) -> float:
        """Never beyond the range, so that a false peak cannot drive the objective into the sample."""
        settings, depths_um, series = self._rig.settings.autofocus, [], []
        reach = int(settings.range_um / settings.step_um / 2 + 1e-9)
        for depth_um in (start_um + settings.step_um * steps for steps in range(-reach, reach + 1)):
            if not go_on():
                return start_um
            move_focus(self._rig, depth_um)
            if (picture := take()) is not None:
                depths_um.append(depth_um)
                series.append(sharpness(picture[self._window]))
        return sharpest(depths_um, series)


def _under(registration: Registration) -> tuple[slice, slice]:
    field = corners(field_shape(registration.layout, registration.sensor_shape))
    on_camera = transform(np.array(registration.matrix), field).clip(0).astype(int)
    (top, left), (bottom, right) = on_camera.min(axis=0), on_camera.max(axis=0) + 1
    return np.s_[top:bottom, left:right]
