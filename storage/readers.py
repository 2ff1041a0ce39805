"""Images and cubes from users' files. ``FILE:NAME`` picks one array of a file that holds several."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from flimfuse.core.checks import checked_image, checked_timing, real_array, shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_CUBE_VALUES
from flimfuse.storage.array_files import open_mat, open_npy, open_npz, open_tiff
from flimfuse.storage.axes import bins_last
from flimfuse.storage.dataset import Dataset
from flimfuse.storage.flimera_files import open_hdf5
from flimfuse.storage.tcspc_files import open_ptu, open_sdt

OPENERS: dict[str, Callable[[Path], AbstractContextManager[list[Dataset]]]] = {
    ".tif": open_tiff,
    ".tiff": open_tiff,
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_mat,
    ".h5": open_hdf5,
    ".hdf5": open_hdf5,
    ".ds3d": open_hdf5,
    ".sdt": open_sdt,
    ".ptu": open_ptu,
}
_KINDS = {1: "decay", 2: "image", 3: "cube", 4: "series of volumes"}


def read_cube(
    path: str | Path,
    period_ns: float | None = None,
    bin_width_ns: float | None = None,
    *,
    variable: str | None = None,
    axes: str | None = None,
) -> Cube:
    """Read photon counts as (y, x, bin).

    ``period_ns`` and ``bin_width_ns`` overrule the file, and are required where it has none that make sense.
    ``variable`` names the array, block or channel, and ``axes`` gives its order, such as ``"hyx"``.
    """
    return _cube(*load(path, {3}, variable), str(path), period_ns, bin_width_ns, axes)


def read_image(path: str | Path, *, variable: str | None = None) -> np.ndarray:
    """Read one (y, x) image in the type that it was saved in."""
    return _image(load(path, {2}, variable)[0], str(path))


def read_image_or_cube(
    path: str | Path, period_ns: float | None, bin_width_ns: float | None, axes: str | None = None
) -> np.ndarray | Cube:
    """Read whichever of the two the file holds."""
    values, dataset = load(path, {2, 3})
    if dataset.rank == 2:
        return _image(values, str(path))
    return _cube(values, dataset, str(path), period_ns, bin_width_ns, axes)


def read_frames(path: str | Path) -> np.ndarray:
    """Read one image or a stack of them as (frame, y, x)."""
    values = np.squeeze(load(path, {2, 3})[0])
    return values.reshape(-1, *values.shape[-2:])


def read_method_files(files: Mapping[str, str | Path]) -> dict[str, np.ndarray]:
    """The arrays of a recipe's files, as float32. A network's weights stay the bytes of their file."""
    return {
        name: np.fromfile(path, np.uint8)
        if Path(path).suffix.lower() == ".safetensors" and Path(path).is_file()
        else np.squeeze(load(path, {2, 3, 4})[0]).astype(np.float32)
        for name, path in files.items()
    }


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The file, and the name after its colon if there is one."""
    path = Path(source).expanduser()
    file, colon, name = str(path).rpartition(":")
    if colon and not path.exists() and Path(file).suffix.lower() in OPENERS:
        return Path(file), name.replace("\\", "/")
    return path, None


def load(
    source: str | Path, ranks: Collection[int], variable: str | None = None
) -> tuple[np.ndarray, Dataset]:
    """Load the array that is named or, failing that, the only one with a wanted number of axes."""
    path, name = split_source(source)
    if not path.is_file():
        raise FlimfuseError(f"There is no file {path}.")
    if path.suffix.lower() not in OPENERS:
        raise FlimfuseError(f"{path} is not of a type that can be read: {', '.join(OPENERS)}.")
    try:
        with OPENERS[path.suffix.lower()](path) as datasets:
            dataset = _choose(datasets, ranks, name if variable is None else str(variable), path)
            if math.prod(dataset.shape) > MAX_CUBE_VALUES:
                raise FlimfuseError(
                    f"{path} is {shape_text(dataset.shape)}; the limit is {MAX_CUBE_VALUES:,} values."
                )
            return real_array(dataset.load(), f"array in {path}"), dataset
    except FlimfuseError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise FlimfuseError(f"{path} is damaged, cut short or not a {path.suffix} file: {error}") from error


def _choose(datasets: list[Dataset], ranks: Collection[int], name: str | None, path: Path) -> Dataset:
    named = [d for d in datasets if name in (None, d.name)] or [
        d for d in datasets if name and d.name.lower() == name.lower()
    ]
    fitting = [d for d in named if d.rank in ranks]
    if len(fitting) == 1:
        return fitting[0]
    kind = " or ".join(_KINDS[rank] for rank in sorted(ranks))
    listing = ", ".join(f"{d.name} ({shape_text(d.shape)})" for d in fitting or datasets) or "no arrays"
    if fitting:
        raise FlimfuseError(
            f"{path} holds more than one {kind}: {listing}. Name one, as in {path}:{fitting[0].name}"
        )
    raise FlimfuseError(f"{path} has no {kind}{f' named {name!r}' if name else ''}. It holds: {listing}.")


def _image(values: np.ndarray, source: str) -> np.ndarray:
    image = np.squeeze(values)
    checked_image(image, f"image in {source}")
    return image


def _cube(
    values: np.ndarray,
    dataset: Dataset,
    source: str,
    period_ns: float | None,
    bin_width_ns: float | None,
    axes: str | None,
) -> Cube:
    counts = bins_last(values, dataset, axes, source)
    try:
        timing = checked_timing(
            dataset.bin_width_ns if bin_width_ns is None else bin_width_ns,
            dataset.period_ns if period_ns is None else period_ns,
        )
        return Cube(counts, *timing, dataset.exposure_ms, dataset.readouts)
    except FlimfuseError as error:
        raise FlimfuseError(f"{source}: {error}") from None
