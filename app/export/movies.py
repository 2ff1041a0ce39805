"""Movies: H.264 in MP4, which browsers and slides play, or Motion JPEG in AVI."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.pictures import Plates
from flimfuse.export.request import Export
from flimfuse.plotting.plate import Plate

_BT601 = {"colorspace": "smpte170m"}  # as the pixels are converted; players guess another for large pictures
# The codec, its pixel format and options, and the file's options. Players take only 4:2:0, and with the
# index at the start they begin before the file has arrived.
_FORMS: dict[str, tuple[str, str, dict[str, str], dict[str, str]]] = {
    ".mp4": ("libx264", "yuv420p", {"crf": "17", "preset": "veryfast"} | _BT601, {"movflags": "+faststart"}),
    ".avi": ("mjpeg", "yuvj420p", {"qmin": "2", "qmax": "3"}, {}),
}
_DPI = 150, 400  # enough for the lettering, and no larger than players decode


def write_movie(request: Export, path: Path) -> None:
    """Each position and channel in turn, through time."""
    import av

    if not 0.1 <= (fps := request.view.fps) <= 240:
        raise FlimfuseError(f"A movie has 0.1 to 240 frames a second, not {fps:g}.")
    (codec, pixels, codec_options, options), pictures = _FORMS[path.suffix], _pictures(request)
    first = next(pictures)
    height, width = (length // 2 * 2 for length in first.shape[:2])  # 4:2:0 needs even sizes
    with av.open(str(path.absolute()), "w", options=options) as movie:
        stream = movie.add_stream(
            codec,
            Fraction(fps).limit_denominator(1001),
            codec_options,
            width=width,
            height=height,
            pix_fmt=pixels,
        )
        assert isinstance(stream, av.VideoStream)
        for picture in chain([first], pictures):
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(picture[:height, :width], format="rgba")))
        movie.mux(stream.encode(None))


def _pictures(request: Export) -> Iterator[np.ndarray]:
    @cache
    def camera(plate: Plate) -> Callable[[], np.ndarray]:
        plate.figure.set_dpi(float(np.clip(plate.pixels_per_inch, *_DPI)))
        return plate.filming()

    order = sorted(request.placed, key=lambda at: (at[1].position, at[1].channel, at[1].time, at[1].z))
    plates = Plates(request, frames := [frame for frame, _ in order])
    return (camera(plates.of(frame))() for frame in request.each(frames))
