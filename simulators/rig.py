"""A whole simulated instrument: a specimen, the optics that show it to two detectors, and their noise."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import MoveCalibration, Registration
from flimfuse.core.settings import RigSettings
from flimfuse.registration.homography import shifted, transform
from flimfuse.registration.layout import field_shape, grid_shape, pixel_places
from flimfuse.simulators.camera import CameraSensor
from flimfuse.simulators.channels import CHANNELS, FIRST_CHANNEL
from flimfuse.simulators.faults import SpadFaults, spad_response
from flimfuse.simulators.scenes import Scene, make_scene, scene_from_images
from flimfuse.simulators.spad import SpadArray
from flimfuse.simulators.specimen import Specimen
from flimfuse.storage.readers import read_image

SIZES = {"small": ((48, 32), (512, 512)), "full": ((192, 128), (2048, 2048))}
BINS, BIN_WIDTH_NS = 326, 0.0411
SCENE_PX_PER_PITCH, CAMERA_PX_PER_PITCH, UM_PER_PITCH = 4, 4.9, 0.42
DYE_LIFETIME_NS = 2.5
_BLUR_PX_PER_UM, _LEAST_BLUR_PX, _MOST_BLUR_PX = 1.0, 0.2, 24.0
"""Defocus is a Gaussian blur of the scene, from a width that does not show to one that leaves no detail."""

_SENSOR, _SPAD, _CAMERA = range(3)  # streams of random numbers
_TRIGGERS_KEPT = 4096  # further than one detector can fall behind the other


class SimulatedRig:
    """Exposures are functions of the seed, their number and time, and the state of the microscope."""

    def __init__(self, settings: RigSettings) -> None:
        self.settings, self.layout = settings.simulation, settings.spad.layout
        self.sensor_shape, self.camera_shape = SIZES[self.settings.size]
        acquisition = settings.acquisition
        self._usual_ms = acquisition.exposure_ms or 1000 / acquisition.fps
        self._field = np.array(field_shape(self.layout, self.sensor_shape))
        self._places = pixel_places(self.layout, self.sensor_shape)
        self.stage_um, self.shifter_um, self.lit = np.zeros(2), np.zeros(2), True
        self.channel, self.focus_um, self._latest_s = FIRST_CHANNEL, 0.0, 0.0
        self._camera_places: dict[str, np.ndarray] = {}
        self._lit_at: dict[int, bool] = {}
        self.sample = self.specimen = self._make_specimen()
        shape, faulty = (*self.sensor_shape, BINS), self.settings.faults
        faults = SpadFaults.draw(shape, self._rng(_SENSOR, 0)) if faulty else SpadFaults.none(shape)
        pulse = spad_response()
        self._arrays = {
            name: SpadArray(
                faults,
                replace(pulse, start_ns=pulse.start_ns + channel.delay_ns),
                bin_width_ns=BIN_WIDTH_NS,
                period_ns=settings.laser.period_ns,
                readout_hz=self.settings.readout_hz if faulty else None,
            )
            for name, channel in CHANNELS.items()
        }

    @property
    def array(self) -> SpadArray:
        return self._arrays[self.channel]

    @cached_property
    def sensor(self) -> CameraSensor:
        return CameraSensor.draw(self.camera_shape, self._rng(_SENSOR, 1))

    @cached_property
    def registration(self) -> Registration:
        """The true one: turned, scaled, off centre and slightly tilted."""
        angle = np.radians(self.settings.rotation_deg)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = CAMERA_PX_PER_PITCH * turn * [1, -1 if self.settings.mirrored else 1]
        centred = np.vstack(
            [np.column_stack([linear, -linear @ self._field / 2]), [*([0.004, -0.006] / self._field), 1]]
        )
        centred[:2] += np.outer(np.multiply(self.camera_shape, [0.51, 0.49]), centred[2])
        return Registration(layout=self.layout, sensor_shape=self.sensor_shape, matrix=centred.tolist())

    def registration_in(self, channel: str) -> Registration:
        """``registration`` is the first channel's."""
        matrix = shifted(CHANNELS[channel].shift_px) @ self.registration.matrix
        return self.registration.changed(matrix=matrix.tolist())

    def specimen_depth_um(self, time_s: float | None = None) -> float:
        """Where the focus drive must stand at a time, by default that of the latest exposure."""
        return self.settings.focus_drift_um_s * (self._latest_s if time_s is None else time_s)

    def move_calibration(self, mover: str) -> MoveCalibration:
        """What the stage or shifter would do without its ``move_error``."""
        return MoveCalibration(mover=mover, pitches_per_um=((0, 1 / UM_PER_PITCH), (1 / UM_PER_PITCH, 0)))

    def place(self, what: str) -> None:
        """Put the ``"sample"``, a fixed ``"target"`` with the same shapes, or the ``"dye"`` on the stage."""
        dye = Scene(np.ones((1, 2, 2), np.float32), np.full((1, 2, 2), DYE_LIFETIME_NS, np.float32))
        fixed = Specimen(self.sample.scene, self.sample.origin)
        self.specimen = {"sample": self.sample, "target": fixed, "dye": Specimen(dye)}[what]

    def lit_at(self, trigger: int) -> bool:
        """The shutter as the first detector to answer a trigger found it, so that both see the same light."""
        self._lit_at.pop(trigger - _TRIGGERS_KEPT, None)
        return self._lit_at.setdefault(trigger, self.lit)

    def cube(self, number: int, time_s: float, exposure_ms: float, lit: bool = True) -> Cube:
        drift = self.settings.drift_px_s * time_s / SCENE_PX_PER_PITCH * np.array([0.6, -0.8])
        seen = self._view(self._places + self._pitches(self.shifter_um) + drift, time_s)
        photons = self.settings.photons * self._dose(exposure_ms, lit)
        rng = self._rng(_SPAD, number)
        return self.array.expose(
            Scene(seen.light * photons, seen.lifetimes), exposure_ms, rng, self.settings.background * photons
        )

    def frame(self, number: int, time_s: float, exposure_ms: float, lit: bool = True) -> np.ndarray:
        self._latest_s = time_s
        electrons = self._view(self._places_on_camera(self.channel), time_s).brightness
        return self.sensor.expose(
            electrons * self.settings.camera_photons * self._dose(exposure_ms, lit),
            self._rng(_CAMERA, number),
        )

    def reference_cubes(self) -> tuple[Cube, Cube]:
        """Long exposures of the dye and of darkness."""
        lifetimes = np.full((1, *self.sensor_shape), DYE_LIFETIME_NS, np.float32)
        dye, dark = (
            self.array.expose(
                Scene(np.full_like(lifetimes, photons), lifetimes), 2000.0, self._rng(_SENSOR, 2 + i)
            )
            for i, photons in enumerate((5000.0, 0.0))
        )
        return dye, dark

    def truth(self, registration: Registration, time_s: float) -> Scene:
        """The scene on a registration's output grid."""
        return self._view(
            np.moveaxis(np.indices(grid_shape(registration)), 0, -1) / registration.factor, time_s
        )

    def _view(self, places: np.ndarray, time_s: float) -> Scene:
        y, x = -SCENE_PX_PER_PITCH * self._pitches(self.stage_um)
        blur_px = min(_BLUR_PX_PER_UM * abs(self.focus_um - self.specimen_depth_um(time_s)), _MOST_BLUR_PX)
        where = (places * SCENE_PX_PER_PITCH).astype(np.float32), time_s, (y, x)
        seen = (
            self.specimen.defocused(*where, blur_px)
            if blur_px > _LEAST_BLUR_PX
            else self.specimen.view(*where)
        )
        scale = CHANNELS[self.channel].lifetime_scale if self.specimen.scene is self.sample.scene else 1.0
        return seen if scale == 1 else Scene(seen.light, seen.lifetimes * np.float32(scale))

    def _pitches(self, xy_um: np.ndarray) -> np.ndarray:
        return xy_um[::-1] / UM_PER_PITCH * (1 + self.settings.move_error)

    def _dose(self, exposure_ms: float, lit: bool) -> float:
        return lit * exposure_ms / self._usual_ms

    def _rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, stream, number])

    def _places_on_camera(self, channel: str) -> np.ndarray:
        if channel not in self._camera_places:
            pixels, matrix = (
                np.moveaxis(np.indices(self.camera_shape), 0, -1),
                self.registration_in(channel).matrix,
            )
            self._camera_places[channel] = transform(np.linalg.inv(matrix), pixels).astype(np.float32)
        return self._camera_places[channel]

    def _make_specimen(self) -> Specimen:
        settings = self.settings
        if settings.brightness_file and settings.lifetime_file:
            scene = scene_from_images(
                read_image(settings.brightness_file), read_image(settings.lifetime_file)
            )
        elif settings.brightness_file or settings.lifetime_file:
            raise FlimfuseError("simulation.brightness_file and simulation.lifetime_file go together.")
        else:
            side = max(
                1024, self.camera_shape[0]
            )  # wider than the camera's view, so that no part repeats in it
            scene = make_scene(settings.scene, (side, side), settings.seed)
        y, x = (scene.light.shape[1:] - self._field * SCENE_PX_PER_PITCH) // 2
        return Specimen(scene, (y, x), settings.motion_px_s, settings.bleaching_per_s, settings.treated_at_s)
