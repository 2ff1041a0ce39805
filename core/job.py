"""What the pipeline takes and gives, in whichever process it runs."""

from dataclasses import dataclass, field

import numpy as np

from flimfuse.core.calibration import CameraCalibration, SpadCalibration
from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response
from flimfuse.core.geometry import Registration

ArrayGroups = dict[str, dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Calibrations:
    """What is known about the sensors for a whole run. ``files`` are the arrays of the recipe's files."""

    spad: SpadCalibration | None = None
    camera: CameraCalibration | None = None
    irf: Response | None = None
    files: dict[str, np.ndarray] = field(default_factory=dict)

    def to_arrays(self) -> ArrayGroups:
        groups = {
            name: part.to_arrays() for name, part in (("spad", self.spad), ("camera", self.camera)) if part
        }
        if self.irf:
            groups["irf"] = {"weights": self.irf.weights, "step_ns": np.array([self.irf.step_ns])}
        return groups | ({"files": self.files} if self.files else {})

    @classmethod
    def from_arrays(cls, groups: ArrayGroups) -> "Calibrations":
        return cls(
            SpadCalibration.from_arrays(groups["spad"]) if "spad" in groups else None,
            CameraCalibration.from_arrays(groups["camera"]) if "camera" in groups else None,
            Response(groups["irf"]["weights"], groups["irf"]["step_ns"].item()) if "irf" in groups else None,
            groups.get("files", {}),
        )


@dataclass(frozen=True, eq=False)
class Pair:
    """The camera's picture on the output grid, and what the SPAD array measured at the same time.

    ``spad`` is a cube, or samples that are already fitted, as planes: lifetimes, their errors and, if
    they do not lie on the sensor's pixels, their y and x on the grid. ``shift`` is how far the pixels were
    meant to move over the specimen, (y, x) in pitches; with ``camera_moved``, the camera's view went along.
    """

    intensity: np.ndarray
    spad: Cube | np.ndarray
    shift: tuple[float, float] = (0.0, 0.0)
    camera_moved: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """One frame's shots, and all that is needed to make its result.

    Only a reconstruction that sharpens gets ``exposures``, each shot's raw (exposure, y, x), and the camera's
    calibration. A run from a camera alone has no ``pairs``. ``prior`` is what the key frame taught.
    """

    pairs: list[Pair]
    registration: Registration
    calibrations: Calibrations
    exposures: tuple[np.ndarray, ...] = ()
    prior: ArrayGroups = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A frame's images by name, figures about them, and what was learnt for other frames."""

    images: dict[str, np.ndarray]
    quality: dict[str, float] = field(default_factory=dict)
    prior: ArrayGroups = field(default_factory=dict)
    sums: np.ndarray | None = None
