"""General array files: NPY, NPZ, MAT, TIFF and plain HDF5."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import tifffile

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.dataset import Dataset

_TIMING = ("bin_width_ns", "period_ns", "exposure_ms")


@contextmanager
def open_npy(path: Path) -> Iterator[list[Dataset]]:
    yield [Dataset("array", np.lib.format.open_memmap(path, mode="r").shape, partial(np.load, path))]


@contextmanager
def open_npz(path: Path) -> Iterator[list[Dataset]]:
    def shape(name: str) -> tuple[int, ...]:
        with archive.open(f"{name}.npy") as member:
            first = np.lib.format.read_magic(member) == (1, 0)
            return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
                member
            )[0]

    def load(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member)

    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        yield _with_timing([Dataset(name, shape(name), partial(load, name)) for name in names])


@contextmanager
def open_mat(path: Path) -> Iterator[list[Dataset]]:
    if h5py.is_hdf5(path):  # version 7.3, which stores its axes in reverse
        with h5py.File(path, "r") as file:
            yield hdf5_datasets(file, reverse=True)
        return

    def load(name: str) -> np.ndarray:
        return scipy.io.loadmat(path, variable_names=[name])[name]

    numeric = [
        entry for entry in scipy.io.whosmat(path) if entry[2] not in ("char", "cell", "struct", "sparse")
    ]
    yield _with_timing([Dataset(name, shape, partial(load, name)) for name, shape, _ in numeric])


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Dataset]]:
    with tifffile.TiffFile(path) as file:
        series = file.series
        if file.pages.first.photometric == tifffile.PHOTOMETRIC.RGB and not file.is_shaped:
            raise FlimfuseError(f"{path} is a colour picture. Save the measured values as one grey channel.")
        if len(series) > 1 and {part.shape for part in series} == {
            file.pages.first.shape
        }:  # saved page by page
            pages = partial(file.asarray, key=range(len(file.pages)))
            yield [Dataset("0", (len(series), *series[0].shape), pages, paged=True)]
            return
        yield [
            Dataset(
                str(i),
                part.shape,
                part.asarray,
                part.axes.index("H") if "H" in part.axes else None,
                paged=True,
            )
            for i, part in enumerate(series)
        ]


def hdf5_datasets(file: h5py.File, reverse: bool = False) -> list[Dataset]:
    """Every numeric array in an open HDF5 file."""
    found = []

    def visit(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "buif" and not name.startswith("#"):
            shape = item.shape[::-1] if reverse else item.shape
            found.append(Dataset(name, shape, lambda: item[()].T if reverse else item[()]))

    file.visititems(visit)
    return _with_timing(found)


def _with_timing(datasets: list[Dataset]) -> list[Dataset]:
    """Attach single numbers that are saved beside the arrays under flimfuse's own names."""
    timing = {d.name.lower(): d.load().item() for d in datasets if d.rank == 0 and d.name.lower() in _TIMING}
    return [replace(dataset, **timing) for dataset in datasets]
