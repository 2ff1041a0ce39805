"""The lifetime picture, or else the intensity, with its colour bar and scale bar, as a PNG or a movie."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.request import Request, has_lifetime, pixel_size_um
from flimfuse.plotting.figures import display_weight, save_figure
from flimfuse.plotting.painting import choose_limits, colour_map, grey_limits, paint, stretched
from flimfuse.storage.disk import write_file
from flimfuse.storage.run.reader import StoredFrame

_WIDTH_IN, _BAR_IN = 5.0, 0.9
_LETTERING: dict[str, Any] = {
    "color": "white",
    "fontsize": 11,
    "path_effects": [withStroke(linewidth=2, foreground="black")],
}


class Plate:
    """A figure whose colour bar suits ``frame``, and which can then show any other frame."""

    def __init__(self, request: Request, frame: StoredFrame) -> None:
        self._request, self._coloured, intensity = request, has_lifetime(request.results), frame.intensity
        self._limits = (
            choose_limits(frame.lifetime, display_weight(intensity), request.low_ns, request.high_ns)
            if self._coloured
            else grey_limits(intensity)
        )
        rows, columns = intensity.shape
        tall = request.grid.factor[1] / request.grid.factor[0]
        width, height = np.multiply([columns, rows * tall], _WIDTH_IN / max(columns, rows * tall))
        self.pixels_per_inch = columns / width
        whole = width + _BAR_IN, max(height, 1.5)
        self.figure = Figure(figsize=whole)
        self.axes = self.figure.add_axes(
            (0, (1 - height / whole[1]) / 2, width / whole[0], height / whole[1])
        )
        self.axes.set_axis_off()
        self._image = self.axes.imshow(np.zeros((rows, columns, 3)), aspect="auto", interpolation="auto")
        self.axes.autoscale(False)
        bar = self.figure.add_axes(((width + 0.1) / whole[0], 0.04, 0.16 / whole[0], 0.92))
        colours, label = (
            (colour_map(request.colours), "Lifetime (ns)") if self._coloured else ("gray", "Intensity")
        )
        self.figure.colorbar(ScalarMappable(Normalize(*self._limits), colours), cax=bar, label=label)
        corner: dict[str, Any] = {"transform": self.axes.transAxes, "va": "top", **_LETTERING}
        self._clock = self.axes.text(0.02, 0.975, "", **corner)
        if request.run.info.simulated:
            self.axes.text(0.98, 0.975, "Simulated", ha="right", **corner)
        self._add_scale_bar(columns)
        self.show(frame)

    def show(self, frame: StoredFrame) -> None:
        self._image.set_data(
            paint(frame.lifetime, self._limits, self._request.colours, display_weight(frame.intensity))
            if self._coloured
            else cv2.merge([stretched(frame.intensity, self._limits)] * 3)
        )
        self._clock.set_text(f"{frame.time_s:.2f} s" if len(frame.run) > 1 else "")

    def outline_regions(self) -> None:
        for number, region in enumerate(self._request.regions):
            y, x = np.transpose(region.corners)
            self.axes.fill(x, y, fill=False, color="white", linewidth=1)
            self.axes.text(x.mean(), y.mean(), str(number + 1), clip_on=True, **_LETTERING)

    def _add_scale_bar(self, columns: int) -> None:
        size = pixel_size_um(self._request.grid)
        field, unit = (columns * size[1], "µm") if size else (columns, "pixels")
        decade = 10.0 ** math.floor(math.log10(field / 4))
        length = max(step * decade for step in (1, 2, 5) if step * decade <= field / 4 * (1 + 1e-9))
        share, place = length / field, self.axes.transAxes
        self.axes.add_patch(
            Rectangle((0.04, 0.04), share, 0.014, transform=place, fc="white", ec="black", lw=0.5)
        )
        self.axes.text(
            0.04 + share / 2, 0.07, f"{length:g} {unit}", ha="center", transform=place, **_LETTERING
        )


def write_png(request: Request, path: Path) -> None:
    """At 300 dots an inch or more, with a whole number of dots to each pixel of the result."""
    plate = Plate(request, request.frames[-1])
    save_figure(plate.figure, path, math.ceil(plate.pixels_per_inch * math.ceil(300 / plate.pixels_per_inch)))


def write_movie(request: Request, path: Path) -> None:
    """Every frame in the order it was taken, under the colour bar of the middle one."""
    if not 0.1 <= request.fps <= 240:
        raise FlimfuseError(f"A movie has 0.1 to 240 frames a second, not {request.fps:g}.")
    frames = request.frames
    plate = Plate(request, frames[len(frames) // 2])
    plate.figure.set_dpi(float(np.clip(plate.pixels_per_inch, 150, 400)))
    canvas = FigureCanvasAgg(plate.figure)
    width, height = (length // 2 * 2 for length in canvas.get_width_height())  # codecs need even sizes
    codec = cv2.VideoWriter.fourcc(*("mp4v" if path.suffix == ".mp4" else "MJPG"))
    movie = cv2.VideoWriter(str(path), codec, request.fps, (width, height))
    try:
        if not movie.isOpened():
            write_file(path, bytes(2**20))  # OpenCV gives no cause, so let a full disk name itself
            raise FlimfuseError(f"This build of OpenCV cannot write {path.suffix} movies. Try .mp4 or .avi.")
        for frame in request.each(frames):
            plate.show(frame)
            canvas.draw()
            movie.write(cv2.cvtColor(np.asarray(canvas.buffer_rgba())[:height, :width], cv2.COLOR_RGBA2BGR))
    finally:
        movie.release()
    written = cv2.VideoCapture(str(path))  # the writer reports no errors
    count = written.get(cv2.CAP_PROP_FRAME_COUNT)
    written.release()
    if count != len(frames):
        raise FlimfuseError("The movie came out incomplete. Is the disk full?")
