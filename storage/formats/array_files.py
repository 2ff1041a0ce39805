"""General array files: NPY, NPZ, MAT and plain HDF5."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.volume import by_first_axis

_TIMING = ("bin_width_ns", "period_ns", "exposure_ms")
_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")


@contextmanager
def open_npy(path: Path) -> Iterator[list[Dataset]]:
    mapped = partial(np.lib.format.open_memmap, path, mode="r")
    shape, dtype = mapped().shape, mapped().dtype
    # Mapped anew for each step, so that those before it leave memory.
    volume = partial(by_first_axis, shape, dtype, lambda at: np.array(mapped()[at]))
    yield [Dataset("array", shape, partial(np.load, path), volume=volume)]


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

    numeric = [entry for entry in _matlab_variables(path) if _MATLAB_NUMBERS.fullmatch(entry[2])]
    yield _with_timing([Dataset(name, shape, partial(load, name)) for name, shape, _ in numeric])


def _matlab_variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """Each one's name, shape and class. SciPy cannot list a string or a table, which it names None."""
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 0:  # version 4 has no such objects
            return scipy.io.whosmat(file)
        parts = scipy.io.matlab.varmats_from_mat(file)
    return [scipy.io.whosmat(part)[0] for name, part in parts if name not in ("", "None")]


def hdf5_datasets(file: h5py.File, reverse: bool = False) -> list[Dataset]:
    """Every numeric array in an open HDF5 file."""
    found = []

    def visit(name: str, item: h5py.HLObject) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None or name.startswith("#"):
            return
        kind = np.asarray(item.attrs.get("MATLAB_class", "double"), str).item()  # its text is held as numbers
        if item.dtype.kind in "buif" and _MATLAB_NUMBERS.fullmatch(kind):
            shape = item.shape[::-1] if reverse else item.shape

            def read(at: tuple = ()) -> np.ndarray:
                return item[(..., *at[::-1])].T if reverse else item[at]

            cubes = partial(by_first_axis, shape, item.dtype, read) if len(shape) == 4 else None
            found.append(Dataset(name, shape, read, volume=cubes))

    file.visititems(visit)
    return _with_timing(found)


def _with_timing(datasets: list[Dataset]) -> list[Dataset]:
    """Attach single numbers that are saved beside the arrays under flimfuse's own names."""
    timing = {d.name.lower(): d.load().item() for d in datasets if d.rank == 0 and d.name.lower() in _TIMING}
    return [replace(dataset, **timing) for dataset in datasets]
