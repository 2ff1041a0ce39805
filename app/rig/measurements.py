"""The measurements that set a live rig up. Each keeps its raw run in the calibration folder."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from flimfuse.acquisition.motion import Axis
from flimfuse.acquisition.readiness import assess, optical_conditions
from flimfuse.acquisition.recorder import record
from flimfuse.acquisition.rig import Rig
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Channel, MoveCalibration, Registration
from flimfuse.core.plan import Plan
from flimfuse.registration.automatic import working_pixels
from flimfuse.registration.homography import register
from flimfuse.registration.layout import sample_positions
from flimfuse.registration.tracking import REACH_PITCHES, find_offset
from flimfuse.simulators.devices import SimulatedSpad

_FIRST_MOVE_UM, _LONGEST_MOVE_UM = 0.1, 300.0
_REQUESTS = {
    "dark": "Block the light to both detectors.",
    "dye": "Put a uniform dye on the stage, bright but well short of saturation.",
    "target": "Put a fixed sample with irregular detail on the stage, and focus it.",
}


@dataclass(frozen=True, eq=False)
class Taken:
    """The camera's frames as (frame, y, x), and the sum of the cubes."""

    frames: np.ndarray
    cube: Cube

    @property
    def picture(self) -> np.ndarray:
        return self.frames.mean(axis=0, dtype=np.float32)

    @property
    def photons(self) -> np.ndarray:
        return self.cube.counts.sum(axis=-1, dtype=np.float32)


class Bench:
    """A rig and the person at it. ``ask`` shows a request, and returns once it has been carried out."""

    def __init__(self, rig: Rig, ask: Callable[[str], None]) -> None:
        self.rig, self._ask = rig, ask
        self._on_stage: str | None = None
        self._in_channel = ""

    def switch(self, channel: Channel) -> None:
        """Another channel needs other samples, so they are asked for again."""
        self.rig.presets.switch(channel)
        self._on_stage, self._in_channel = None, f"For the channel {channel.name}: "

    def place(self, what: str) -> None:
        """Ask for ``"dark"``, the ``"dye"`` or the ``"target"``, if it is not in place."""
        rig = self.rig
        if what != self._on_stage and not (what == "dark" and rig.microscope.core.getShutterDevice()):
            self._on_stage = what
            if isinstance(rig.spad, SimulatedSpad) and what != "dark":
                rig.spad.rig.place(what)
            else:
                self._ask(self._in_channel + _REQUESTS[what])

    def take(self, what: str, pairs: int) -> Taken:
        """The sample stands still, so any frame goes with any cube, and no offset need be shown."""
        self.place(what)
        settings = self.rig.settings
        with_cubes = {name: each.changed(camera_only=False) for name, each in settings.channels.items()}
        rig = self.rig.with_settings(
            acquisition=settings.acquisition.changed(pair_offset=0), channels=with_cubes
        )
        plan = Plan(frames=1, sum=pairs, dark=what == "dark")
        run = record(rig, plan, self.new_path(f"{what}.ome.zarr"))
        indices = run.frames[0].shots[0].exposures["camera"]
        return Taken(np.stack([run.exposure("camera", index) for index in indices]), run[0].cube)

    def new_path(self, name: str) -> Path:
        folder = self.rig.settings.calibration_folder / "measurements"
        return folder / (f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3] + f"-{name}")

    def registration(self) -> Registration:
        ready = assess(self.rig.settings, self.rig.circumstances(), self.rig.built_in)
        if ready.registration is None:
            raise FlimfuseError(ready.problems["registration"])
        return ready.registration

    def measure_moves(self, mover: str, pairs: int) -> tuple[MoveCalibration, np.ndarray, np.ndarray]:
        """Step each axis ever further, and see where on the first picture the SPAD pixels land.

        Returns the calibration, every move as (x, y) in µm, and the shift that it gave as (y, x) in pitches.
        """
        registration, axis = self.registration(), Axis(self.rig, mover)
        base, pitch = sample_positions(registration), np.array(registration.factor, float)
        far = min(12.0, min(registration.sensor_shape) / 3)
        axis.move(home := axis.position())
        start = self.take("target", pairs)
        guide = register(start.picture, registration)
        rest = find_offset(working_pixels(start.photons), base, guide, pitch)
        moves, shifts = [], []
        try:
            for direction in np.eye(2):
                distance, shift = _FIRST_MOVE_UM / 2, np.zeros(2)
                while np.hypot(*shift) < far / 2:
                    if (distance := 2 * distance) > _LONGEST_MOVE_UM:
                        raise FlimfuseError(
                            f"Moving the {mover} by {distance / 2:g} µm does not move the picture."
                        )
                    axis.move(home + distance * direction)
                    photons = working_pixels(self.take("target", pairs).photons)
                    expected = 2 * shift
                    shift = (
                        expected + find_offset(photons, base + rest + expected * pitch, guide, pitch) / pitch
                    )
                    moves.append(distance * direction)
                    shifts.append(shift)
        finally:
            axis.move(home)
        matrix = np.linalg.lstsq(moves, shifts)[0].T
        miss = np.abs(np.array(moves) @ matrix.T - shifts).max()
        if miss > REACH_PITCHES / 10 or np.linalg.cond(matrix) > 3:
            raise FlimfuseError(
                f"The picture does not follow the {mover} evenly (off by {miss:.1f} pitches). "
                "Raise acquisition.backlash_um or settle_ms, and use a sample that does not move."
            )
        conditions = optical_conditions(self.rig.circumstances())
        found = MoveCalibration(mover=mover, pitches_per_um=matrix.tolist(), conditions=conditions)
        return found, np.array(moves), np.array(shifts)
