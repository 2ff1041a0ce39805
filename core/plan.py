"""What to acquire."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from flimfuse.core.limits import MAX_FRAMES
from flimfuse.core.model import AnyCase, Model, Positive, Word
from flimfuse.core.settings import Fps

Pitches = Annotated[float, Field(ge=-16, le=16)]
Autofocus = Annotated[Literal["hardware", "software"], AnyCase]


class Plan(Model):
    """One run. Whatever is None comes from the rig file.

    ``frames`` frames are taken at every step of the useq ``sequence``; with neither, the run goes on until
    stopped. A frame is one shot at each of ``shifts``, (y, x) in SPAD pitches, and a shot is the sum of
    ``sum`` pairs. Without ``process``, the run is only recorded. A ``dark`` run keeps the shutter closed.
    A ``preview`` is for focusing: it keeps only its latest frames, in a temporary folder.

    ``channels`` stand for the sequence's, and the ``marked`` positions for its ``stage_positions``. Channels
    named in ``camera_only`` store no cube. ``autofocus`` acts at each time point and position, or along the
    axes of the sequence's ``autofocus_plan``.
    """

    frames: int | None = Field(None, ge=1, le=MAX_FRAMES)
    fps: Fps | None = None
    exposure_ms: Positive | None = None
    sum: int = Field(1, ge=1, le=1000)
    double_scan: bool = False
    shifts: tuple[tuple[Pitches, Pitches], ...] = Field((), max_length=64)
    sequence: dict[str, Any] | None = None
    channels: tuple[str | dict[str, Any], ...] = ()
    camera_only: tuple[str, ...] = ()
    marked: bool = False
    autofocus: Autofocus | None = None
    preset: Word | None = None
    process: bool = True
    dark: bool = False
    preview: bool = False

    @model_validator(mode="after")
    def _one_kind_of_scan(self) -> Self:
        if self.double_scan and self.shifts:
            raise ValueError("give either double_scan or shifts, not both")
        return self
