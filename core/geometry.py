"""Records of how the detectors and the stage lie against each other."""

from typing import Literal

from pydantic import Field

from flimfuse.core.model import Model
from flimfuse.core.settings import Layout, Mover

Conditions = dict[str, str | int | float | bool]
Row3 = tuple[float, float, float]


class Registration(Model):
    """Where the SPAD field lies on the camera, and the output grid laid over it.

    ``matrix`` takes (y, x, 1) in SPAD pitches to camera pixels, by a perspective transform. The grid has
    ``factor`` pixels to a pitch, with its first pixel on the first SPAD pixel.
    """

    format: Literal[1] = 1
    layout: Layout
    sensor_shape: tuple[int, int]
    matrix: tuple[Row3, Row3, Row3]
    factor: tuple[int, int] = (4, 4)
    aligned: bool = False
    pixel_um: float | None = None
    residual_pitch: float | None = None
    conditions: Conditions = Field(default_factory=dict)


class MoveCalibration(Model):
    """How far the SPAD pixels travel over the specimen when a stage or shifter moves.

    ``pitches_per_um`` takes the device's (x, y) in µm to (y, x) in pitches.
    """

    format: Literal[1] = 1
    mover: Mover
    pitches_per_um: tuple[tuple[float, float], tuple[float, float]]
    conditions: Conditions = Field(default_factory=dict)

    @property
    def pitch_um(self) -> float:
        """How far the device moves for one pitch."""
        (a, b), (c, d) = self.pitches_per_um
        return abs(a * d - b * c) ** -0.5


class Channel(Model):
    """A preset of a Micro-Manager group. It was ``chosen`` by a plan or by hand, or else found in place."""

    group: str
    name: str
    camera_only: bool = False
    chosen: bool = True

    def __str__(self) -> str:
        return f"{self.group}/{self.name}"


class Circumstances(Model):
    """The state of the detectors, which a calibration must have been made in to hold.

    Registrations and moves depend on ``optics``, the camera's maps on ``camera``, and the timing on
    ``timing``, the bins and the laser. A SPAD array that is ``calibrated`` needs no timing calibration.
    Each of the ``channels`` has a timing and a registration of its own.
    """

    camera_shape: tuple[int, ...]
    spad_shape: tuple[int, ...]
    bin_width_ns: float | None
    period_ns: float | None
    calibrated: bool = False
    optics: Conditions | None = None
    camera: Conditions | None = None
    timing: Conditions | None = None
    channels: tuple[Channel, ...] = ()

    def channel_at(self, number: int) -> Channel | None:
        """That of a frame's ``registration``; None on a rig that is in no channel."""
        return self.channels[number] if self.channels else None
