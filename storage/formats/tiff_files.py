"""TIFF images and stacks: plain, BigTIFF, ImageJ and OME."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import tifffile

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset, Hyperstack
from flimfuse.storage.formats.phasorpy_files import imspector_cube
from flimfuse.storage.formats.tiff_scales import scales_of
from flimfuse.storage.formats.volume import Volume, stack_shape


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Dataset]]:
    with tifffile.TiffFile(path) as file:
        series, first = file.series, file.pages.first
        if first.photometric == tifffile.PHOTOMETRIC.RGB and not file.is_shaped:
            raise FlimfuseError(f"{path} is a colour picture. Save the measured values as one grey channel.")
        alike = len(series) > 1 and {part.shape for part in series} == {first.shape}
        if alike:  # saved page by page
            shape, pages = (len(series), *first.shape), partial(file.asarray, key=range(len(file.pages)))
            yield [Dataset("0", shape, pages, paged=True, volume=partial(_volume, file, series, shape))]
        elif first.tags.valueof("Make") == "ImSpector" and (cube := imspector_cube(path)):
            yield [replace(cube, pixel_um=scales_of(file, 0).pixel_um)]
        else:
            yield [_dataset(file, number) for number in range(len(series))]


def _dataset(file: tifffile.TiffFile, number: int) -> Dataset:
    part, scales, stack = file.series[number], scales_of(file, number), None

    @cache
    def mapped() -> np.ndarray:
        """The file itself, or a temporary one if it is compressed."""
        if any(page is None for page in part):
            raise FlimfuseError(f"{file.filename} lacks some of its pages.")
        return part.asarray(out="memmap")

    if {"Y", "X"} < set(part.axes) <= set("TZCHYX") and len(set(part.axes)) == part.ndim:
        stack = Hyperstack.of(part.axes, part.shape, mapped)
        stack = replace(stack, times_s=scales.times_s, channels=scales.channels, z_step_um=scales.z_step_um)
    return Dataset(
        str(number),
        part.shape,
        part.asarray,
        part.axes.index("H") - part.ndim if "H" in part.axes else None,
        paged=True,
        bin_width_ns=scales.bin_width_ns,
        volume=partial(_volume, file, [part], part.shape),
        stack=stack,
        pixel_um=scales.pixel_um,
    )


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
