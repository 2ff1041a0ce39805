"""The simulated rig's shutter, stage, focus drive and SPAD shifter, as Micro-Manager devices."""

import numpy as np

from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.mm import ShutterDevice, StageDevice, XYStageDevice
from flimfuse.simulators.rig import SimulatedRig

SHIFTER = "Shifter"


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
    """Keeps its position. The specimen looks the same at every depth."""

    _z = 0.0

    def set_position_um(self, val: float) -> None:
        self._z = val

    def get_position_um(self) -> float:
        return self._z

    def home(self) -> None:
        self._z = 0.0

    set_origin = home

    def stop(self) -> None:
        """Moves take no time."""


def load_mechanics(microscope: Microscope, rig: SimulatedRig) -> None:
    core, backlash_um = microscope.core, rig.settings.backlash_um
    devices = {
        "Shutter": _Shutter(rig),
        "Stage": _Table(rig.stage_um, backlash_um),
        SHIFTER: _Table(rig.shifter_um, backlash_um),
        "Focus": _Focus(),
    }
    for label, device in devices.items():
        core.loadPyDevice(label, device)
        core.initializeDevice(label)
    core.setShutterDevice("Shutter")
    core.setXYStageDevice("Stage")
    core.setFocusDevice("Focus")
