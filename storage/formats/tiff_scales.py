"""What OME and ImageJ metadata say of pixels, times and channels. Every one of their fields is optional."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from xml.etree import ElementTree

import tifffile

_MICRONS = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(["µm", "μm", "um", "\\u00B5m", "micron", "microns"], 1.0)
_SECONDS = {
    "ps": 1e-12,
    "ns": 1e-9,
    "µs": 1e-6,
    "ms": 1e-3,
    "msec": 1e-3,
    "s": 1,
    "sec": 1,
    "min": 60,
    "h": 3600,
}


class Scales(NamedTuple):
    pixel_um: float | None = None
    times_s: Callable[[], list[float]] = list
    channels: tuple[str, ...] = ()
    bin_width_ns: float | None = None
    z_step_um: float | None = None


def scales_of(file: tifffile.TiffFile, number: int) -> Scales:
    """Of the file's series with this number."""
    part = file.series[number]
    count = part.sizes.get("time", 1)
    if part.kind == "ome":
        return _ome(ElementTree.fromstring(file.ome_metadata or ""), number, len(file.series), count)
    said = file.imagej_metadata or {}
    per_unit, microns = part.keyframe.resolution[0], _MICRONS.get(said.get("unit", ""), 0)
    interval_s = said.get("finterval", 0) * _SECONDS.get(said.get("tunit", "s"), 0)
    pixel_um, z_step_um = microns / per_unit if per_unit else 0, microns * said.get("spacing", 0)
    return Scales(pixel_um or None, lambda: _evenly(interval_s, count), z_step_um=z_step_um or None)


def _ome(root: ElementTree.Element, number: int, series: int, count: int) -> Scales:
    images = root.findall("{*}Image")
    if len(images) != series or (pixels := images[number].find("{*}Pixels")) is None:
        return Scales()  # tifffile leaves out an image that has no pages, so the numbers would not match
    linked = {link.get("ID") for link in images[number].iterfind("{*}AnnotationRef")}
    widths_s = [
        _quantity(along.attrib, "Step", _SECONDS, along.get("Unit", ""))
        for note in root.iterfind("{*}StructuredAnnotations/*")
        if note.get("ID") in linked
        for along in note.iterfind(".//*[@Type='lifetime']")
    ]
    bins = int(pixels.get("SizeT", 1)) // count  # where they are counted along T

    def times_s() -> list[float]:
        """When each time point's first plane was taken."""
        taken: dict[int, list[float]] = {}
        for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
            taken.setdefault(int(plane.get("TheT", 0)) // bins, []).append(
                _quantity(plane.attrib, "DeltaT", _SECONDS, "s")
            )
        times = [min(taken[t]) for t in range(count) if t in taken]
        if len(times) == count and times == sorted(set(times)):
            return [time - times[0] for time in times]
        return _evenly(_quantity(pixels.attrib, "TimeIncrement", _SECONDS, "s") if bins == 1 else 0, count)

    names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
    pixel_um, z_step_um = (_quantity(pixels.attrib, f"PhysicalSize{a}", _MICRONS, "µm") or None for a in "XZ")
    width_ns = 1e9 * widths_s[0] if widths_s else 0
    return Scales(pixel_um, times_s, names if all(names) else (), width_ns or None, z_step_um)


def _quantity(said: Mapping[str, Any], name: str, units: Mapping[str, float], default_unit: str) -> float:
    """0 if it is absent, or in a unit that is not known."""
    return float(said.get(name, 0)) * units.get(said.get(f"{name}Unit", default_unit), 0)


def _evenly(interval_s: float, count: int) -> list[float]:
    return [t * interval_s for t in range(count)] if interval_s > 0 else []
