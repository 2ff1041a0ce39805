"""A map, or else the intensity, with its colour bar and scale bar."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from flimfuse.core.geometry import Registration
from flimfuse.plotting.figures import save_figure, shortened
from flimfuse.plotting.painting import (
    Limits,
    choose_limits,
    colour_map,
    display_weight,
    grey_limits,
    paint,
    stretched,
)

_WIDTH_IN, _BAR_IN = 5.0, 0.9
_LINE_LETTERS, _NAME_LETTERS = 48, 24  # as many as fit in a line of the caption, and on a region
_LETTERING: dict[str, Any] = {
    "color": "white",
    "fontsize": 11,
    "parse_math": False,
    "path_effects": [withStroke(linewidth=2, foreground="black")],
}


def usual_limits(intensity: np.ndarray, values: np.ndarray | None) -> Limits:
    """The colour bar that suits a map, or without one the intensity."""
    if values is None:
        return grey_limits(intensity)
    return choose_limits(values, display_weight(intensity), None, None)


class Plate:
    """A figure whose colour bar suits these images, and which can then show others.

    Colour is the map's value, brightness with ``shading`` is intensity, and black is unknown.
    """

    def __init__(
        self,
        intensity: np.ndarray,
        values: np.ndarray | None,
        grid: Registration | None = None,
        simulated: bool = False,
        colours: str = "viridis",
        limits: Limits | None = None,
        label: str = "Lifetime (ns)",
        shading: bool = True,
    ) -> None:
        self._colours, self._shading = colours, shading
        self._limits = limits or usual_limits(intensity, values)
        self._outlines: list[Artist] = []
        rows, columns = intensity.shape
        tall = grid.factor[1] / grid.factor[0] if grid else 1
        width, height = np.multiply([columns, rows * tall], _WIDTH_IN / max(columns, rows * tall))
        self.pixels_per_inch = columns / width
        whole = width + _BAR_IN, max(height, 1.5)
        self.figure = Figure(figsize=whole)
        self.axes = self.figure.add_axes(
            (0, (1 - height / whole[1]) / 2, width / whole[0], height / whole[1])
        )
        self.axes.set_axis_off()
        self._image = self.axes.imshow(np.zeros((1, 1, 3)), aspect="auto", interpolation="auto")
        self._image.set_extent((-0.5, columns - 0.5, rows - 0.5, -0.5))
        self.axes.autoscale(False)
        bar = self.figure.add_axes(((width + 0.1) / whole[0], 0.04, 0.16 / whole[0], 0.92))
        scale, label = ("gray", "Intensity") if values is None else (colour_map(colours), label)
        self.figure.colorbar(ScalarMappable(Normalize(*self._limits), scale), cax=bar, label=label)
        corner: dict[str, Any] = {"transform": self.axes.transAxes, "va": "top", **_LETTERING}
        self._caption = self.axes.text(0.02, 0.975, "", clip_on=True, **corner)
        if simulated:
            self.axes.text(0.98, 0.975, "Simulated", ha="right", **corner)
        self._add_scale_bar(
            *(columns * grid.pixel_um, "µm") if grid and grid.pixel_um else (columns, "pixels")
        )
        self.show(intensity, values)

    def show(self, intensity: np.ndarray, values: np.ndarray | None) -> None:
        self._image.set_data(
            cv2.merge([stretched(intensity, self._limits)] * 3)
            if values is None
            else paint(
                values, self._limits, self._colours, display_weight(intensity) if self._shading else None
            )
        )

    def caption(self, *lines: str) -> None:
        self._caption.set_text("\n".join(shortened(line, _LINE_LETTERS) for line in lines if line))

    def outline(self, regions: Iterable[tuple[str, ArrayLike]]) -> None:
        """Draw these regions, and no others, given their names and (y, x) corners."""
        while self._outlines:
            self._outlines.pop().remove()
        for name, corners in regions:
            y, x = np.transpose(corners)
            self._outlines += self.axes.fill(x, y, fill=False, color="white", linewidth=1)
            text = shortened(name, _NAME_LETTERS)
            self._outlines.append(
                self.axes.text(x.mean(), y.mean(), text, ha="center", va="center", clip_on=True, **_LETTERING)
            )

    def filming(self) -> Callable[[], np.ndarray]:
        """A function that gives the plate as it then stands, in RGBA bytes.

        Only the picture and its lettering are drawn again, and OpenCV resizes faster than matplotlib.
        """
        canvas = FigureCanvasAgg(self.figure)
        self.axes.set_visible(False)
        canvas.draw()
        self.axes.set_visible(True)
        surround = canvas.copy_from_bbox(self.figure.bbox)
        left, bottom, right, top = np.round(self.axes.bbox.extents).astype(int)

        def frame() -> np.ndarray:
            canvas.restore_region(surround)
            dots = np.asarray(canvas.buffer_rgba())
            window = dots[max(0, len(dots) - top) : len(dots) - bottom, left:right]
            picture, size = np.asarray(self._image.get_array()), window.shape[1::-1]
            if window.size:
                resized = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
                window[:] = cv2.cvtColor(resized, cv2.COLOR_RGB2RGBA)
            for artist in (*self.axes.patches, *self.axes.texts):
                self.axes.draw_artist(artist)
            return dots

        return frame

    def save(self, path: Path, least_dpi: int = 150) -> None:
        """With a whole number of dots to each pixel."""
        dots = math.ceil(least_dpi / self.pixels_per_inch)
        save_figure(self.figure, path, math.ceil(dots * self.pixels_per_inch))

    def _add_scale_bar(self, field: float, unit: str) -> None:
        decade = 10.0 ** math.floor(math.log10(field / 4))
        length = max(step * decade for step in (1, 2, 5) if step * decade <= field / 4 * (1 + 1e-9))
        share, place = length / field, self.axes.transAxes
        self.axes.add_patch(
            Rectangle((0.04, 0.04), share, 0.014, transform=place, fc="white", ec="black", lw=0.5)
        )
        self.axes.text(0.04, 0.07, f"{length:g} {unit}", transform=place, **_LETTERING)
