"""TIFF images and stacks: plain, BigTIFF, ImageJ and OME."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.volume import Volume, stack_shape


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Dataset]]:
    with tifffile.TiffFile(path) as file:
        series, first = file.series, file.pages.first
        if first.photometric == tifffile.PHOTOMETRIC.RGB and not file.is_shaped:
            raise FlimfuseError(f"{path} is a colour picture. Save the measured values as one grey channel.")
        if len(series) > 1 and {part.shape for part in series} == {first.shape}:  # saved page by page
            shape, pages = (len(series), *first.shape), partial(file.asarray, key=range(len(file.pages)))
            yield [Dataset("0", shape, pages, paged=True, volume=partial(_volume, file, series, shape))]
            return
        yield [
            Dataset(
                str(i),
                part.shape,
                part.asarray,
                part.axes.index("H") if "H" in part.axes else None,
                paged=True,
                volume=partial(_volume, file, [part], part.shape),
            )
            for i, part in enumerate(series)
        ]


def _volume(file: tifffile.TiffFile, series: list[tifffile.TiffPageSeries], shape: tuple[int, ...]) -> Volume:
    _, height, width = stack = stack_shape(shape)

    def slices() -> Iterator[np.ndarray]:
        for part in series:
            if part.is_truncated:  # ImageJ lists only the first page of a file over 4 GB
                dtype, size = file.byteorder + part.dtype.char, height * width
                for z in range(part.size // size):
                    start = (part.dataoffset or 0) + z * size * part.dtype.itemsize
                    yield file.filehandle.read_array(dtype, size, start).reshape(height, width)
                continue
            for index, page in enumerate(part):
                if page is None:
                    raise FlimfuseError(f"{file.filename} lacks its page {index}.")
                yield from file.asarray(index, series=part).reshape(-1, height, width)

    return Volume(stack, series[0].dtype, slices)
