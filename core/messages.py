"""What the daemon, its clients and its workers say to each other. ``docs/protocol.md`` is the reference."""

from typing import Annotated, Literal

from pydantic import Field

from flimfuse.core.geometry import Registration
from flimfuse.core.model import Model
from flimfuse.core.plan import Autofocus, Plan
from flimfuse.core.settings import Recipe


class Acquire(Model):
    kind: Literal["acquire"] = "acquire"
    plan: Plan
    name: str | None = None


class Command(Model):
    kind: Literal["status", "stop", "pause", "resume", "shutdown", "stop-recording", "controls"]


class Mark(Model):
    """An event in the run that is being recorded."""

    kind: Literal["mark"] = "mark"
    text: str = Field(min_length=1, max_length=1000)


class Move(Model):
    """Of the stage and the focus, in µm. An axis that is None stays, so an empty move only asks."""

    kind: Literal["move"] = "move"
    x: float | None = None
    y: float | None = None
    z: float | None = None
    relative: bool = False


class StagePlace(Model):
    """The answer to a move, in µm. An axis that the rig lacks is None."""

    kind: Literal["place"] = "place"
    x: float | None
    y: float | None
    z: float | None


class Switch(Model):
    """To a ``channel``: its name, or ``GROUP/NAME`` outside the rig's group of channels."""

    kind: Literal["switch"] = "switch"
    channel: str = Field(min_length=1, max_length=200)


class MarkPosition(Model):
    """Remember where the stage and the focus stand, or ``forget`` a position: all, if it has no name."""

    kind: Literal["mark-position"] = "mark-position"
    name: str | None = Field(None, min_length=1, max_length=200)
    forget: bool = False


class MarkedPosition(Model):
    name: str
    x: float | None = None
    y: float | None = None
    z: float | None = None


class Controls(Model):
    """Where the microscope stands, and what it offers. An axis that it lacks is None.

    ``fps`` is the rig file's, and ``positions`` are those that have been marked.
    """

    kind: Literal["microscope"] = "microscope"
    x: float | None
    y: float | None
    z: float | None
    channel: str | None
    channels: tuple[str, ...]
    camera_only: tuple[str, ...]
    autofocus: tuple[Autofocus, ...]
    fps: float
    positions: tuple[MarkedPosition, ...]


class Refusal(Model):
    kind: Literal["refusal"] = "refusal"
    error: str


class RunStatus(Model):
    """One run. ``acquired`` is ``stored`` plus ``dropped``, and ``problem`` is the latest cause of a loss.

    Once a frame is stored, ``frame_mb`` is its size, and ``room_s`` how long the disk lasts at this rate.
    """

    path: str
    state: Literal["recording", "paused", "processing", "closed"]
    preview: bool
    planned: int | None
    acquired: int
    stored: int
    dropped: int
    processed: int
    failed: int
    backlog: int
    recording_s: float
    result_age_s: float | None
    problem: str | None
    withheld: str | None
    error: str | None
    frame_mb: float | None = None
    room_s: float | None = None


class Status(Model):
    """The daemon's answer to every command that it accepts. ``runs`` are the latest, oldest first."""

    kind: Literal["report"] = "report"
    simulated: bool
    workers: int
    free_gb: float
    runs: tuple[RunStatus, ...]
    data_folder: str | None = None


class Ready(Model):
    """A worker takes up to ``credit`` jobs at a time. It says so again whenever it is idle.

    ``job_format`` must be the daemon's. Clients do not depend on it, so it is not the protocol's version.
    ``shared_memory`` is that of the last welcome, if the worker could attach it.
    """

    kind: Literal["ready"] = "ready"
    credit: int = Field(ge=1, le=4)
    job_format: int = 1
    shared_memory: str | None = None


class Welcome(Model):
    """To a worker that the daemon does not know yet, with the name of the memory that it offers to share."""

    kind: Literal["welcome"] = "welcome"
    shared_memory: str | None


class Ping(Model):
    kind: Literal["ping"] = "ping"


class Setup(Model):
    """Holds for a worker's next jobs. The calibrations travel as arrays named ``group/name``."""

    kind: Literal["setup"] = "setup"
    recipe: Recipe
    same_run: bool = False  # so what it holds of earlier jobs stays


class CubeHeader(Model):
    bin_width_ns: float
    period_ns: float
    exposure_ms: float | None
    readouts: int | None
    start_ns: float
    gate_ns: float | None


class PairHeader(Model):
    shift: tuple[float, float]
    camera_moved: bool
    cube: CubeHeader | None


class Work(Model):
    """A frame to measure or, with the numbers of the frames in its ``window``, to reconstruct.

    ``quality`` is that of its own measurement. The worker is to ``forget`` these held groups after it.
    """

    kind: Literal["work"] = "work"
    ticket: int
    frame: int
    registration: Registration
    pairs: tuple[PairHeader, ...]
    learn: bool
    window: tuple[int, ...]
    quality: dict[str, float]
    forget: tuple[str, ...] = ()
    glance: bool = False
    anchor: int | None = None


class Done(Model):
    """A frame's measurement or images, which travel as arrays, or the reason why there are none."""

    kind: Literal["done"] = "done"
    ticket: int
    quality: dict[str, float] = Field(default_factory=dict, max_length=300)
    error: str | None = Field(None, max_length=2000)


_FromClient = Acquire | Command | Mark | Move | Switch | MarkPosition
_ToClient = StagePlace | Controls | Refusal | Status
_ToWorker = Welcome | Ping | Setup | Work
Message = Annotated[_FromClient | _ToClient | _ToWorker | Ready | Done, Field(discriminator="kind")]
