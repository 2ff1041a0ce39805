"""The simulated rig's shutter, stage, focus drive, filters and SPAD shifter, as Micro-Manager devices."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from flimfuse.drivers.autofocus import FocusLost
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.mm import ShutterDevice, StageDevice, StateDevice, XYStageDevice
from flimfuse.drivers.presets import USUAL_GROUP
from flimfuse.simulators.channels import CHANNELS
from flimfuse.simulators.rig import SimulatedRig

SHIFTER = "Shifter"
_CAPTURE_UM = 20.0
"""The autofocus finds the specimen from this far away."""


class _Shutter(ShutterDevice):
    def __init__(self, rig: SimulatedRig) -> None:
        super().__init__()
        self._rig = rig

    def get_open(self) -> bool:
        return self._rig.lit

    def set_open(self, open: bool) -> None:
        self._rig.lit = open


class _Table(XYStageDevice):
    """Reports where it was told to go, while ``actual`` trails by the backlash after a move downwards."""

    def __init__(self, actual: np.ndarray, backlash_um: float) -> None:
        super().__init__()
        self._actual, self._backlash_um, self._told = actual, backlash_um, (0.0, 0.0)

    def set_position_um(self, x: float, y: float) -> None:
        self._told = x, y
        self._actual[:] = np.clip(self._actual, self._told, np.add(self._told, self._backlash_um))

    def get_position_um(self) -> tuple[float, float]:
        return self._told

    def home(self) -> None:
        self.set_position_um(0.0, 0.0)

    def stop(self) -> None:
        """Moves take no time."""

    def set_origin_x(self) -> None:
        raise RuntimeError("The simulated stage's origin is fixed.")

    set_origin_y = set_origin_x


class _Focus(StageDevice):
    def __init__(self, rig: SimulatedRig) -> None:
        super().__init__()
        self._rig = rig

    def set_position_um(self, val: float) -> None:
        self._rig.focus_um = val

    def get_position_um(self) -> float:
        return self._rig.focus_um

    def home(self) -> None:
        self._rig.focus_um = 0.0

    set_origin = home

    def stop(self) -> None:
        """Moves take no time."""


class _Filters(StateDevice):
    def __init__(self, rig: SimulatedRig) -> None:
        super().__init__(dict(enumerate(CHANNELS)))
        self._rig = rig

    def get_state(self) -> int:
        return list(CHANNELS).index(self._rig.channel)

    def set_state(self, position: int) -> None:
        self._rig.channel = list(CHANNELS)[position]


class SimulatedAutofocus:
    """Beside the core, which takes no autofocus device written in Python. Its offset is in µm."""

    def __init__(self, microscope: Microscope, rig: SimulatedRig) -> None:
        self._microscope, self._rig = microscope, rig

    def focus(self, offset: float | None, offset_device: str | None) -> None:
        depth_um = self._rig.specimen_depth_um()
        if abs(depth_um - self._rig.focus_um) > _CAPTURE_UM:
            raise FocusLost("The specimen is out of the device's range.")
        self._microscope.move_z(depth_um + (offset or 0.0))

    def released(self) -> AbstractContextManager[None]:
        return nullcontext()


def load_mechanics(microscope: Microscope, rig: SimulatedRig) -> None:
    core, backlash_um = microscope.core, rig.settings.backlash_um
    devices = {
        "Shutter": _Shutter(rig),
        "Stage": _Table(rig.stage_um, backlash_um),
        SHIFTER: _Table(rig.shifter_um, backlash_um),
        "Focus": _Focus(rig),
        "Filters": _Filters(rig),
    }
    for label, device in devices.items():
        core.loadPyDevice(label, device)
        core.initializeDevice(label)
    core.setShutterDevice("Shutter")
    core.setXYStageDevice("Stage")
    core.setFocusDevice("Focus")
    for name in CHANNELS:
        core.defineConfig(USUAL_GROUP, name, "Filters", "Label", name)
