"""From a rig file to open devices. This is where the daemon meets the simulators."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from flimfuse.acquisition.readiness import BuiltIn
from flimfuse.acquisition.rig import Rig
from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.geometry import Conditions
from flimfuse.core.settings import RigSettings
from flimfuse.drivers.autofocus import CoreAutofocus, HardwareAutofocus
from flimfuse.drivers.camera import Camera
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.paced import SoftwareTrigger
from flimfuse.drivers.protocol import Detector
from flimfuse.drivers.python_camera import PythonCamera
from flimfuse.drivers.registry import open_spad
from flimfuse.drivers.replay import ReplaySpad, replay_camera
from flimfuse.registration.camera_region import CAMERA_ROI, CameraRegion
from flimfuse.simulators.channels import CHANNELS
from flimfuse.simulators.devices import SimulatedSpad, simulated_camera
from flimfuse.simulators.mechanics import SimulatedAutofocus, load_mechanics
from flimfuse.simulators.rig import DYE_LIFETIME_NS, SimulatedRig


@contextmanager
def open_rig(settings: RigSettings) -> Iterator[Rig]:
    """The rig with its shutter closed. On the way out it is closed again, and every device is freed."""
    kinds = settings.camera.driver, settings.spad.driver.strip().lower()
    simulated = SimulatedRig(settings) if "simulated" in kinds else None
    trigger = SoftwareTrigger(real_time=bool(simulated and settings.simulation.pool))
    shared = kinds[0] != "micro-manager" and kinds[1] in ("simulated", "replay")
    if shared and not settings.simulation.timing:
        settings = settings.model_copy(
            update={"acquisition": settings.acquisition.changed(trigger="external")}
        )
    with ExitStack() as opened:
        microscope = Microscope()
        opened.callback(microscope.close)
        autofocus: HardwareAutofocus | None = None
        if kinds[0] == "micro-manager":
            microscope.load(settings.camera)
            autofocus = CoreAutofocus(microscope) if microscope.core.getAutoFocusDevice() else None
            camera = Camera(microscope, settings.camera)
        elif simulated and kinds[0] == "simulated":
            load_mechanics(microscope, simulated)
            autofocus = SimulatedAutofocus(microscope, simulated)
            camera = PythonCamera(microscope, settings.camera, simulated_camera(settings, trigger, simulated))
        else:
            camera = PythonCamera(microscope, settings.camera, replay_camera(settings.camera.files, trigger))
        opened.callback(camera.close)
        spad: Detector
        if kinds[1] == "simulated":
            spad = SimulatedSpad(settings, trigger if shared else None, simulated)
        else:
            spad = ReplaySpad(settings, trigger) if shared else open_spad(settings)
        opened.callback(spad.close)
        built_in = (
            _calibrated(simulated, kinds) if simulated and settings.simulation.calibrated else BuiltIn()
        )
        opened.callback(microscope.set_shutter, False)
        microscope.set_shutter(False)
        rig = Rig(settings, microscope, camera, spad, built_in, autofocus, shared)
        rig.listed_channels()  # a misspelt one would lose its settings without a word
        yield rig


def _calibrated(rig: SimulatedRig, kinds: tuple[str, str]) -> BuiltIn:
    """A simulated rig once it is set up: its geometry is known, and its timing is measured on a dye."""
    built_in = BuiltIn(spad=simulated_timing(rig) if kinds[1] == "simulated" else None)
    whole: Conditions = {CAMERA_ROI: str(CameraRegion(0, 0, *rig.camera_shape[::-1]))}
    if kinds[0] == "simulated":
        sensor = rig.sensor
        camera = CameraCalibration(
            offset=sensor.offset, gain=sensor.gain, read_noise=sensor.read_noise, conditions=whole
        )
        built_in = replace(
            built_in, camera=camera, moves=(rig.move_calibration("stage"), rig.move_calibration("shifter"))
        )
    if kinds == ("simulated", "simulated"):
        assert built_in.spad
        channels = {
            name: BuiltIn(
                rig.registration_in(name).changed(conditions=whole),
                replace(built_in.spad, irf_start_ns=built_in.spad.irf_start_ns + channel.delay_ns),
            )
            for name, channel in CHANNELS.items()
        }
        built_in = replace(
            built_in, registration=rig.registration.changed(conditions=whole), channels=channels
        )
    return built_in


def simulated_timing(rig: SimulatedRig) -> SpadCalibration:
    """The simulated array's calibration, measured as a real one's is."""
    from flimfuse.processing.calibration import calibrate_spad

    return calibrate_spad(*rig.reference_cubes(), lifetime_ns=DYE_LIFETIME_NS)
