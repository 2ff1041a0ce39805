"""What the page sends with its requests."""

from pydantic import Field

from flimfuse.core.model import Model
from flimfuse.export.stacks import Place
from flimfuse.processing.analysis.regions import Regions
from flimfuse.viewer.layers import Look


class Wanted(Model):
    """A picture of ``frame``, or the frame at ``place``, or else the newest once it is not ``after``."""

    frame: int | None = None
    place: Place | None = None
    after: int | None = None
    look: Look = Look()
    lossless: bool = False


class OfFrame(Model):
    frame: int


class AtPoint(OfFrame):
    y: float
    x: float
    count: int = Field(1, ge=1, le=1000)


class OfRegions(OfFrame, Regions):
    selected: int = -1


class OfPhasor(OfFrame):
    circle: tuple[float, float, float] | None = None


class Download(Model):
    ending: str
    frame: int | None = None
    low_ns: float | None = None
    high_ns: float | None = None
    colours: str = "viridis"
