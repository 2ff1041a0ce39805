"""What the pipeline takes and gives, in whichever process it runs.

A frame goes through it twice: it is measured, and then reconstructed from its own and its neighbours'
measurements.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response
from flimfuse.core.geometry import Registration

Arrays = dict[str, np.ndarray]
ArrayGroups = dict[str, Arrays]


def frozen(arrays: Arrays) -> Arrays:
    """Made read-only, as a measurement's always are, so that each kernel is compiled once."""
    for array in arrays.values():
        array.setflags(write=False)
    return arrays


@dataclass(frozen=True, eq=False)
class Calibrations:
    """What is known about the sensors for a whole run. ``files`` are the arrays of the recipe's files.

    ``spad`` and ``irf`` are the first channel's, and ``channels`` has the others' by number.
    """

    spad: SpadCalibration | None = None
    camera: CameraCalibration | None = None
    irf: Response | None = None
    files: dict[str, np.ndarray] = field(default_factory=dict)
    channels: dict[int, "Calibrations"] = field(default_factory=dict)

    def of_channel(self, number: int) -> "Calibrations":
        """All that holds for a frame with this ``registration``."""
        own = self.channels.get(number, Calibrations()) if number else self
        return replace(self, spad=own.spad, irf=own.irf, channels={})

    def to_arrays(self) -> ArrayGroups:
        groups = {
            name: part.to_arrays() for name, part in (("spad", self.spad), ("camera", self.camera)) if part
        }
        if self.irf:
            groups["irf"] = {"weights": self.irf.weights, "step_ns": np.array([self.irf.step_ns])}
        for number, own in self.channels.items():
            groups |= {f"{name}-{number}": arrays for name, arrays in own.to_arrays().items()}
        return groups | ({"files": self.files} if self.files else {})

    @classmethod
    def from_arrays(cls, groups: ArrayGroups) -> "Calibrations":
        channels: dict[int, ArrayGroups] = {}
        for group, arrays in groups.items():
            name, _, number = group.partition("-")
            if number:
                channels.setdefault(int(number), {})[name] = arrays
        return cls(
            SpadCalibration.from_arrays(groups["spad"]) if "spad" in groups else None,
            CameraCalibration.from_arrays(groups["camera"]) if "camera" in groups else None,
            Response(groups["irf"]["weights"], groups["irf"]["step_ns"].item()) if "irf" in groups else None,
            groups.get("files", {}),
            {number: cls.from_arrays(own) for number, own in channels.items()},
        )


@dataclass(frozen=True, eq=False)
class FittedMap:
    """Lifetimes that come already fitted, and their errors, which are NaN if unknown.

    ``positions`` are their (y, x) on the grid, if they do not lie on the sensor's pixels.
    """

    lifetime: np.ndarray
    lifetime_std: np.ndarray
    positions: np.ndarray | None = None

    def to_planes(self) -> np.ndarray:
        """As a run stores it: (y, x, plane), in the order of the fields."""
        planes = self.lifetime, self.lifetime_std, self.positions
        return np.dstack([plane for plane in planes if plane is not None]).astype(np.float32)

    @classmethod
    def from_planes(cls, planes: np.ndarray) -> "FittedMap":
        positions = planes[..., 2:]
        return cls(planes[..., 0], planes[..., 1], positions if positions.size else None)


@dataclass(frozen=True, eq=False)
class Pair:
    """The camera's picture on the output grid, and what the SPAD array saw at the same time.

    ``spad`` is left out once the frame is measured. ``shift`` is how far the pixels were meant to move over
    the specimen, (y, x) in pitches; with ``camera_moved``, the camera's view went along.
    """

    intensity: np.ndarray
    spad: Cube | FittedMap | None
    shift: tuple[float, float] = (0.0, 0.0)
    camera_moved: bool = False


@dataclass(frozen=True, eq=False)
class Measurement:
    """A frame's samples and its motion, as arrays that only the pipeline reads, and figures about them.

    ``memory`` is what a key frame passes on.
    """

    arrays: Arrays
    quality: dict[str, float] = field(default_factory=dict)
    memory: ArrayGroups = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Job:
    """One frame's shots, and all that it needs from other frames.

    To be measured, it brings a key frame's ``memory``, to which it adds if it is to ``learn``, and the
    ``previous`` frame's thumbnail. Its drift needs only a ``glance`` if that of a frame just before it is
    measured. To be reconstructed, it brings the ``window``: the measurements of an unbroken run of frames, by
    number and in order, among them its own under ``frame``. Its ``memory`` is then that of its ``anchor``, if
    it has one, and it is to ``learn`` if it may be one itself.

    Only a reconstruction that sharpens gets ``exposures``, each shot's raw (exposure, y, x), and the camera's
    calibration. A run from a camera alone has no ``pairs``, and a camera-only channel's have no ``spad``.
    """

    pairs: list[Pair]
    registration: Registration
    calibrations: Calibrations
    exposures: tuple[np.ndarray, ...] = ()
    frame: int = 0
    memory: ArrayGroups = field(default_factory=dict)
    learn: bool = False
    previous: np.ndarray | None = None
    window: dict[int, Measurement] = field(default_factory=dict)
    glance: bool = False
    anchor: int | None = None

    @property
    def to_measure(self) -> bool:
        return not self.window and any(pair.spad is not None for pair in self.pairs)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A frame's images by name, and figures about them.

    ``sums`` are its own photons, for regions, and ``memory`` is what an anchor adds to its images.
    """

    images: Arrays
    quality: dict[str, float] = field(default_factory=dict)
    sums: np.ndarray | None = None
    memory: ArrayGroups = field(default_factory=dict)

    @property
    def passed_on(self) -> ArrayGroups:
        """The memory of the frames that follow it. Empty if it is no anchor."""
        images = {name: image for name, image in self.images.items() if name != "intensity"}
        return self.memory and self.memory | {"images": frozen(images)}
