"""The lifetime picture, or else the intensity, with its colour bar and scale bar, as a PNG or a movie."""

from pathlib import Path

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.request import Export, has_lifetime
from flimfuse.plotting.plate import Plate
from flimfuse.storage.disk import write_file
from flimfuse.storage.run.reader import StoredFrame

_PRINT_DPI = 300


def plate_of(request: Export, frame: StoredFrame, plate: Plate | None = None) -> Plate:
    """A frame with its time, on a new plate or under the colour bar of this one."""
    images = frame.intensity, frame.lifetime if has_lifetime(request.results) else None
    if plate:
        plate.show(*images)
    else:
        limits = request.low_ns, request.high_ns
        plate = Plate(*images, request.grid, request.run.info.simulated, request.colours, limits)
    plate.clock.set_text(f"{frame.time_s:.2f} s" if len(frame.run) > 1 else "")
    return plate


def write_png(request: Export, path: Path) -> None:
    plate_of(request, request.frames[-1]).save(path, _PRINT_DPI)


def write_movie(request: Export, path: Path) -> None:
    """Every frame in the order it was taken, under the colour bar of the middle one."""
    if not 0.1 <= request.fps <= 240:
        raise FlimfuseError(f"A movie has 0.1 to 240 frames a second, not {request.fps:g}.")
    frames = request.frames
    plate = plate_of(request, frames[len(frames) // 2])
    plate.figure.set_dpi(float(np.clip(plate.pixels_per_inch, 150, 400)))
    drawn = plate.filming()
    height, width = (length // 2 * 2 for length in drawn().shape[:2])  # codecs need even sizes
    codec = cv2.VideoWriter.fourcc(*("mp4v" if path.suffix == ".mp4" else "MJPG"))
    movie = cv2.VideoWriter(str(path), codec, request.fps, (width, height))
    try:
        if not movie.isOpened():
            write_file(path, bytes(2**20))  # OpenCV gives no cause, so let a full disk name itself
            raise FlimfuseError(f"This build of OpenCV cannot write {path.suffix} movies. Try .mp4 or .avi.")
        for frame in request.each(frames):
            plate_of(request, frame, plate)
            movie.write(cv2.cvtColor(drawn()[:height, :width], cv2.COLOR_RGBA2BGR))
    finally:
        movie.release()
    written = cv2.VideoCapture(str(path))  # the writer reports no errors
    count = written.get(cv2.CAP_PROP_FRAME_COUNT)
    written.release()
    if count != len(frames):
        raise FlimfuseError("The movie came out incomplete. Is the disk full?")
