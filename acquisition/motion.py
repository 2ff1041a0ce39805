"""Moving the stage and the shifter so that a position means the same every time."""

import time

import numpy as np

from flimfuse.acquisition.readiness import move_calibration
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.steps import Step
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.messages import Move

Shift = tuple[float, float]


class Axis:
    """An XY device that ends every move travelling upwards, which takes up its backlash, and then settles."""

    def __init__(self, rig: Rig, mover: str) -> None:
        self._rig = rig
        self._device = rig.settings.scan.device if mover == "shifter" else None
        if mover == "shifter" and not self._device:
            raise FlimfuseError("scan.device must name the shifter, as Micro-Manager labels it.")
        self._taken_up = False

    def position(self) -> np.ndarray:
        x, y, _ = self._rig.microscope.position(self._device)
        if x is None:
            raise FlimfuseError("The rig has no XY stage.")
        return np.array([x, y])

    def move(self, target: np.ndarray) -> None:
        settings, microscope = self._rig.settings.acquisition, self._rig.microscope
        back = target < self.position() - 1e-6 if self._taken_up else np.ones(2, bool)
        if settings.backlash_um and back.any():
            x, y = target - settings.backlash_um * back
            microscope.move_xy(x, y, self._device)
        microscope.move_xy(target[0], target[1], self._device)
        self._taken_up = True
        time.sleep(settings.settle_ms / 1000)


class Motion:
    """The moves of one run: to each step, and from there through the shots of a frame."""

    def __init__(self, rig: Rig, shifts: tuple[Shift, ...]) -> None:
        self._rig, mover = rig, rig.settings.scan.mover
        self._stage = Axis(rig, "stage")
        self._home: np.ndarray | None = None
        self.scans = bool(np.any(shifts))
        self.camera_moves = self.scans and mover == "stage"
        if self.scans:
            self._scanner = self._stage if mover == "stage" else Axis(rig, mover)
            self._scanner.position()
            self._um_per_pitch = np.linalg.inv(
                move_calibration(rig.settings, rig.circumstances(), rig.built_in, mover).pitches_per_um
            )

    def go_to(self, step: Step) -> None:
        self.rest()
        if step.z_um is not None:
            move_focus(self._rig, step.z_um)
        if step.xy_um != (None, None):
            here = self._stage.position()
            self._stage.move(
                np.array([now if to is None else to for to, now in zip(step.xy_um, here, strict=True)])
            )

    def shift(self, shift: Shift) -> None:
        if self.scans:
            self._home = self._scanner.position() if self._home is None else self._home
            self._scanner.move(self._home + self._um_per_pitch @ shift)

    def rest(self) -> None:
        """Undo the last shift."""
        home, self._home = self._home, None
        if home is not None:
            self._scanner.move(home)


def move_focus(rig: Rig, z_um: float) -> None:
    rig.microscope.move_z(z_um)
    time.sleep(rig.settings.acquisition.settle_ms / 1000)


def move_by_hand(rig: Rig, move: Move) -> None:
    """As a run would move, so that a place found by hand is the same in a plan."""
    target: dict[str, float] = {}
    for axis, now in zip("xyz", rig.microscope.position(), strict=True):
        if (to := getattr(move, axis)) is not None:
            if now is None:
                raise FlimfuseError(f"The rig has no {'focus drive' if axis == 'z' else 'XY stage'}.")
            target[axis] = to + now * move.relative
    Motion(rig, ()).go_to(Step(None, xy_um=(target.get("x"), target.get("y")), z_um=target.get("z")))
