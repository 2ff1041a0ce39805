"""The entries of a run's journal. ``docs/run-format.md`` is their reference."""

from typing import Annotated, Literal

from pydantic import Field

from flimfuse.core.geometry import Circumstances, MoveCalibration, Registration
from flimfuse.core.model import Model, Name
from flimfuse.core.recipe import StoredRecipe
from flimfuse.registration.layout import grid_shape

FORMAT_VERSION = 2
StagePosition = tuple[float | None, float | None, float | None]
NOWHERE: StagePosition = (None, None, None)


class Burst(Model):
    """Both detectors start counting triggers from zero, at one stage position."""

    kind: Literal["burst"] = "burst"
    number: int
    interval_s: float
    pair_by: Literal["counter", "trigger-time", "time"]
    sum: int = 1
    shot: int = 0
    shots: int = 1
    shift: tuple[float, float] = (0.0, 0.0)
    camera_moved: bool = False
    step: dict[str, int] = Field(default_factory=dict)
    stage_um: StagePosition = NOWHERE


class BurstEnd(Model):
    """``triggers`` are known to have fired.

    ``cause`` cut the burst short, and ``lost`` an exposure with it.
    """

    kind: Literal["burst-end"] = "burst-end"
    triggers: int = 0
    lost: bool = False
    cause: str | None = None


class Exposure(Model):
    """The commit record of one raw exposure, written once its data is on disk."""

    kind: Literal["exposure"] = "exposure"
    detector: str
    index: int
    burst: int = 0
    counter: int | None = None
    time_s: float = 0.0
    arrival_s: float = 0.0
    exposure_ms: float | None = None
    readouts: int | None = None
    stage_um: StagePosition = NOWHERE


class Shot(Model):
    """The exposures taken at one shift, by detector, with the SPAD array's total time and readouts."""

    exposures: dict[str, tuple[int, ...]]
    shift: tuple[float, float] = (0.0, 0.0)
    camera_moved: bool = False
    exposure_ms: float | None = None
    readouts: int | None = None


class Frame(Model):
    """A row of the frame table. ``gaps`` gives the cause for each of its pairs that was lost."""

    kind: Literal["frame"] = "frame"
    index: int
    shots: tuple[Shot, ...]
    time_s: float = 0.0
    step: dict[str, int] = Field(default_factory=dict)
    stage_um: StagePosition = NOWHERE
    registration: int = 0
    gaps: tuple[str, ...] = ()


class Dropped(Model):
    """``count`` frames in a row, from ``trigger`` on, without one whole pair.

    ``exposures`` are what is left.
    """

    kind: Literal["dropped"] = "dropped"
    burst: int
    trigger: int
    count: int = 1
    cause: str
    exposures: dict[str, tuple[int, ...]] = Field(default_factory=dict)


class Ended(Model):
    """Recording is over, and every exposure is accounted for."""

    kind: Literal["ended"] = "ended"
    error: str | None = None


class ResultSet(Model):
    """Results from here on are made this way. ``calibration`` numbers a group under ``calibration/``.

    ``images`` are their names, if not the recipe's. ``caveat`` is what a reader should know of the method.
    """

    kind: Literal["result-set"] = "result-set"
    number: int
    name: str = Field(pattern=r"^[\w-]+$")
    recipe: StoredRecipe
    registrations: tuple[Registration, ...]
    calibration: int
    software: dict[str, str]
    images: tuple[Name, ...] = ()
    caveat: str | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.images or self.recipe.outputs

    @property
    def shape(self) -> tuple[int, int]:
        return grid_shape(self.registrations[0])


class Result(Model):
    """The commit record of a frame's images. ``prior`` is the key frame whose prior it was given."""

    kind: Literal["result"] = "result"
    set: int
    frame: int
    quality: dict[str, float] = Field(default_factory=dict)
    pooled: tuple[int, ...] = ()
    prior: int | None = None


class Failure(Model):
    """A frame was given up after several tries."""

    kind: Literal["failure"] = "failure"
    set: int
    frame: int
    error: str


Record = Annotated[
    Burst | BurstEnd | Exposure | Frame | Dropped | Ended | ResultSet | Result | Failure,
    Field(discriminator="kind"),
]


class Stream(Model):
    """One detector's raw array. ``shape`` is that of an exposure in memory: (y, x) or (y, x, bin)."""

    shape: tuple[int, ...]
    dtype: Literal["uint8", "uint16", "uint32", "float32"]
    bin_width_ns: float | None = None
    period_ns: float | None = None
    start_ns: float = 0.0
    gate_ns: float | None = None


class RunInfo(Model):
    """What is fixed when a run is made. ``withheld`` says why it was recorded without results."""

    format: int = FORMAT_VERSION
    created: str
    software: dict[str, str]
    simulated: bool
    streams: dict[str, Stream]
    interval_s: float | None = None
    settings: dict = Field(default_factory=dict)
    circumstances: Circumstances | None = None
    stage: MoveCalibration | None = None
    withheld: str | None = None
