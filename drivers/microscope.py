"""The Micro-Manager core, with its shutter and stages."""

from contextlib import ExitStack

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Conditions
from flimfuse.core.settings import CameraSettings
from flimfuse.drivers.device_errors import device_errors
from flimfuse.drivers.mm import CMMCore, UniMMCore
from flimfuse.drivers.presets import Presets

_SHUTDOWN = ("System", "Shutdown")


class Microscope:
    """Starts empty, for devices written in Python, or from the rig's ``.cfg`` file."""

    def __init__(self) -> None:
        self.core = UniMMCore()
        self.presets = Presets(self.core, self.set_shutter)
        self.core.setAutoShutter(False)

    def load(self, settings: CameraSettings) -> None:
        core = self.core
        if not (settings.config and settings.config.is_file()):
            raise FlimfuseError(f"camera.config names {settings.config}, which does not exist.")
        adapters = settings.adapters or settings.config.parent
        if not any(adapters.glob("*mmgr_dal_*")):
            raise FlimfuseError(
                f"{adapters} holds no device adapters. Set camera.adapters to Micro-Manager's folder."
            )
        core.setDeviceAdapterSearchPaths([str(adapters)])
        with device_errors(f"load {settings.config} (its core has {core.getAPIVersionInfo()})"):
            core.loadSystemConfiguration(str(settings.config))
            core.setAutoShutter(False)
        self.set_shutter(False)
        if not (camera := core.getCameraDevice()):
            raise FlimfuseError(f"{settings.config} sets no default camera.")
        for name, value in settings.properties.items():
            with device_errors(f"set the camera's {name!r} to {value!r}"):
                core.setProperty(camera, name, value)
        if settings.roi:
            with device_errors(f"set the camera's region to {list(settings.roi)}"):
                core.setROI(*settings.roi)

    def set_shutter(self, is_open: bool) -> None:
        with device_errors(f"{'open' if is_open else 'close'} the shutter"):
            if shutter := self.core.getShutterDevice():
                self.core.setShutterOpen(is_open)
                self.core.waitForDevice(shutter)

    def position(self, device: str | None = None) -> tuple[float | None, float | None, float | None]:
        """The (x, y) of an XY device, by default the stage, and the focus, in µm.

        None where there is no such device.
        """
        core = self.core
        with device_errors("read the stage's position"):
            device = device or core.getXYStageDevice()
            x, y = core.getXYPosition(device) if device else (None, None)
            return x, y, core.getPosition() if core.getFocusDevice() else None

    def move_xy(self, x: float, y: float, device: str | None = None) -> None:
        device = device or self.core.getXYStageDevice()
        with device_errors(f"move {device} to ({x:g}, {y:g}) µm"):
            self.core.setXYPosition(device, x, y)
            self.core.waitForDevice(device)

    def move_z(self, z: float) -> None:
        with device_errors(f"focus at {z:g} µm"):
            self.core.setPosition(z)
            self.core.waitForDevice(self.core.getFocusDevice())

    def conditions(self) -> Conditions:
        """The present state of whatever changes the camera's view."""
        core = self.core
        with device_errors("read the camera's settings"):
            camera = core.getCameraDevice()
            return {
                "camera ROI": ", ".join(map(str, core.getROI())),
                "camera binning": str(core.getProperty(camera, "Binning"))
                if core.hasProperty(camera, "Binning")
                else "1",
                "objective turret": ", ".join(
                    core.getStateLabel(turret) for turret in core.guessObjectiveDevices()
                ),
            }

    def close(self) -> None:
        """Close the shutter, apply the configuration's Shutdown preset, and unload.

        Each step is taken whatever became of those before, in the order that keeps the core from aborting.
        """
        with ExitStack() as steps:  # last to first
            steps.callback(CMMCore.registerCallback, self.core, None)
            steps.enter_context(device_errors("shut its devices down"))
            steps.callback(self.core.unloadAllDevices)
            steps.callback(self._apply_shutdown)
            steps.callback(self._stop_sequence)
            self.set_shutter(False)

    def _stop_sequence(self) -> None:
        if self.core.getCameraDevice() and self.core.isSequenceRunning():
            self.core.stopSequenceAcquisition()

    def _apply_shutdown(self) -> None:
        """One property at a time, so that a device which has failed leaves no other laser on."""
        if self.core.isConfigDefined(*_SHUTDOWN):
            with ExitStack() as settings:
                for device, name, value in reversed(list(self.core.getConfigData(*_SHUTDOWN))):
                    settings.callback(self._set_and_wait, device, name, value)

    def _set_and_wait(self, device: str, name: str, value: str) -> None:
        self.core.setProperty(device, name, value)
        self.core.waitForDevice(device)
