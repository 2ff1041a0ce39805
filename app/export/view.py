"""How a run is looked at, which an export then shows. The viewer and the command line both give one."""

from pydantic import Field

from flimfuse.core.model import Model
from flimfuse.processing.analysis.regions import MOST_REGIONS, Region


class View(Model):
    """``frame``, ``position``, ``channel`` and ``z`` narrow an export to those frames; None is all of them.

    A position or channel is a number from 0, or a name. ``map`` is an image of the result, whose colour bar
    runs from ``low`` to ``high``. With ``shading``, brightness is the intensity. ``regions`` take the place
    of the run's own, and are drawn on pictures with ``outline``.
    """

    map: str | None = None
    frame: int | None = None
    position: int | str | None = None
    channel: int | str | None = None
    z: int | None = None
    low: float | None = None
    high: float | None = None
    colours: str = "viridis"
    shading: bool = True
    regions: tuple[Region, ...] | None = Field(None, max_length=MOST_REGIONS)
    outline: bool = True
    fps: float = 10.0


def unit_of(name: str) -> str:
    """The unit of a result's image; empty for fractions, phasors and the intensity."""
    return "ns" if "lifetime" in name else ""


def map_label(name: str) -> str:
    """A result's image in words, with its unit: "FRET efficiency", or "Lifetime error (ns)"."""
    words = name.replace("_std", " error").replace("_", " ").capitalize().replace("Fret", "FRET")
    return f"{words} ({unit_of(name)})" if unit_of(name) else words
