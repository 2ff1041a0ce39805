"""The entries of a run's journal. ``docs/run-format.md`` is their reference."""

from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, PlainSerializer

from flimfuse.core.geometry import Circumstances, MoveCalibration, Registration
from flimfuse.core.model import Model, Name
from flimfuse.core.recipe import StoredRecipe
from flimfuse.core.triggering import Triggering
from flimfuse.registration.layout import grid_shape

FORMAT_VERSION = 3
StagePosition = tuple[float | None, float | None, float | None]
NOWHERE: StagePosition = (None, None, None)
PairBy = Literal["counter", "evidence", "time", "trigger-time"]
EventKind = Literal["mark", "pause", "resume", "focus-lost"]


def _as_spans(numbers: tuple[int, ...]) -> list[tuple[int, int]]:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    return [(run[0], run[-1]) for run in runs]


def _from_spans(items: Any) -> list[int]:
    spans = (item if isinstance(item, list) else (item, item) for item in items)
    return [number for first, last in spans for number in range(first, last + 1)]


FrameNumbers = Annotated[tuple[int, ...], BeforeValidator(_from_spans), PlainSerializer(_as_spans)]
"""Stored as the first and last of each unbroken span."""


class Burst(Model):
    """Both detectors start counting triggers from zero, at one stage position, after so many ``pauses``.

    ``triggers`` are planned. Pairing by ``evidence`` starts from what ``triggering`` says. ``channel`` and
    ``position`` are names in the plan. A ``camera_only`` burst stores no cubes.
    """

    kind: Literal["burst"] = "burst"
    number: int
    interval_s: float
    pair_by: PairBy
    triggers: int | None = None
    triggering: Triggering | None = None
    sum: int = 1
    shot: int = 0
    shots: int = 1
    shift: tuple[float, float] = (0.0, 0.0)
    camera_moved: bool = False
    step: dict[str, int] = Field(default_factory=dict)
    channel: str | None = None
    camera_only: bool = False
    position: str | None = None
    stage_um: StagePosition = NOWHERE
    pauses: int = 0


class BurstEnd(Model):
    """``triggers`` are known to have fired.

    ``cause`` cut the burst short, and ``lost`` an exposure with it. The source was ``spent`` if it was seen
    to fire none beyond them.
    """

    kind: Literal["burst-end"] = "burst-end"
    triggers: int = 0
    lost: bool = False
    spent: bool = False
    cause: str | None = None


class Blink(Model):
    """The shutter closes or opens during a burst, to show which exposures belong together."""

    kind: Literal["blink"] = "blink"
    time_s: float
    open: bool


class Exposure(Model):
    """The commit record of one raw exposure, written once its data is on disk.

    Where ``time_s`` is only nominal, it had begun by ``latest_s``. ``light`` is its brightness, for blinks.
    """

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
    latest_s: float | None = None
    light: float | None = None

    @property
    def reported_s(self) -> float:
        return self.time_s if self.latest_s is None else self.latest_s


class Shot(Model):
    """The exposures taken at one shift, by detector, with the SPAD array's total time and readouts."""

    exposures: dict[str, tuple[int, ...]]
    shift: tuple[float, float] = (0.0, 0.0)
    camera_moved: bool = False
    exposure_ms: float | None = None
    readouts: int | None = None


class Frame(Model):
    """A row of the frame table. ``gaps`` gives the cause for each of its pairs that was lost.

    ``channel`` and ``position`` are their names in the plan. ``registration`` numbers its channel's
    registration and timing calibration.
    """

    kind: Literal["frame"] = "frame"
    index: int
    shots: tuple[Shot, ...]
    time_s: float = 0.0
    step: dict[str, int] = Field(default_factory=dict)
    channel: str | None = None
    position: str | None = None
    stage_um: StagePosition = NOWHERE
    registration: int = 0
    gaps: tuple[str, ...] = ()
    pauses: int = 0

    @property
    def camera_only(self) -> bool:
        """Whether it has nothing but the camera's exposures, and so no lifetimes."""
        return {name for shot in self.shots for name in shot.exposures} == {"camera"}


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


class Event(Model):
    """Something that the experimenter did, or an autofocus that failed. That and a mark have a ``text``."""

    kind: Literal["event"] = "event"
    what: EventKind
    time_s: float
    text: str = ""


class Ended(Model):
    """Recording is over, and every exposure is accounted for."""

    kind: Literal["ended"] = "ended"
    error: str | None = None


class CalibrationSet(Model):
    """The arrays under ``calibration/number/`` are on disk: the type and shape of each, by group and name."""

    kind: Literal["calibration"] = "calibration"
    number: int
    arrays: dict[str, dict[str, tuple[str, tuple[int, ...]]]]


class ResultSet(Model):
    """Results from here on are made this way. ``calibration`` numbers a group under ``calibration/``.

    ``images`` are their names, if not the recipe's. ``caveat`` is what a reader should know of the method.
    ``format`` is that of the release that began the set; it is absent before format 3.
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
    format: int | None = None

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.images or self.recipe.outputs

    @property
    def shape(self) -> tuple[int, int]:
        return grid_shape(self.registrations[0])


class Result(Model):
    """The commit record of a frame's images.

    It drew on the photons of the ``pooled`` frames, and on what its ``key_frame`` taught. If it has photon
    sums, they are the first ``sums_rows`` of an array of shape ``sums``.
    """

    kind: Literal["result"] = "result"
    set: int
    frame: int
    quality: dict[str, float] = Field(default_factory=dict)
    pooled: FrameNumbers = ()
    key_frame: int | None = Field(None, validation_alias=AliasChoices("key_frame", "prior"))
    sums: tuple[int, int, int] | None = None
    sums_rows: int = 0


class Failure(Model):
    """A frame was given up after several tries."""

    kind: Literal["failure"] = "failure"
    set: int
    frame: int
    error: str


class Removed(Model):
    """A set's results are gone. An earlier set is forgotten; the current one can be made again."""

    kind: Literal["removed"] = "removed"
    set: int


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

    kind: Literal["run"] = "run"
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


_RawRecord = RunInfo | Burst | BurstEnd | Blink | Exposure | Frame | Dropped | Event | Ended
_ResultRecord = CalibrationSet | ResultSet | Result | Failure | Removed
Record = Annotated[_RawRecord | _ResultRecord, Field(discriminator="kind")]
