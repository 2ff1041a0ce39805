"""Images and cubes from users' files. ``FILE:NAME`` picks one array of a file that holds several."""

import errno
import math
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.core.checks import checked_image, checked_timing, real_array, shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.limits import MAX_CUBE_VALUES, MAX_IMAGE_PIXELS
from flimfuse.storage.formats.array_files import open_mat, open_npy, open_npz
from flimfuse.storage.formats.axes import bins_last
from flimfuse.storage.formats.choosing import choose
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.flimera_files import open_hdf5
from flimfuse.storage.formats.phasorpy_files import PHASORPY_READERS, open_through_phasorpy
from flimfuse.storage.formats.tcspc_files import open_ptu, open_sdt
from flimfuse.storage.formats.tiff_files import open_tiff
from flimfuse.storage.formats.volume import Volume, stack_shape
from flimfuse.storage.formats.zarr_files import open_zarr

OPENERS: dict[str, Callable[[Path], AbstractContextManager[list[Dataset]]]] = {
    ".tif": open_tiff,
    ".tiff": open_tiff,
    ".zarr": open_zarr,
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_mat,
    ".h5": open_hdf5,
    ".hdf5": open_hdf5,
    ".ds3d": open_hdf5,
    ".sdt": open_sdt,
    ".ptu": open_ptu,
    **dict.fromkeys(PHASORPY_READERS, open_through_phasorpy),
}


def read_cube(
    path: str | Path,
    period_ns: float | None = None,
    bin_width_ns: float | None = None,
    *,
    variable: str | None = None,
    axes: str | None = None,
    gate_ns: float | None = None,
) -> Cube:
    """Read photon counts as (y, x, bin).

    ``period_ns``, ``bin_width_ns`` and ``gate_ns`` overrule the file. The first two are required where it has
    none that make sense. ``variable`` names the array, block or channel, and ``axes`` gives its order,
    such as ``"hyx"``.
    """
    return as_cube(*load(path, {3}, variable, "cube"), str(path), period_ns, bin_width_ns, axes, gate_ns)


def read_image(path: str | Path, *, variable: str | None = None) -> np.ndarray:
    """Read one (y, x) image in the type that it was saved in."""
    return as_image(load(path, {2}, variable)[0], str(path))


def read_image_or_cube(path: str | Path, *timing: Any, **more: Any) -> np.ndarray | Cube:
    """Read whichever of the two the file holds. The other arguments are those of ``read_cube``."""
    values, dataset = load(path, {2, 3}, purpose="cube")
    if dataset.rank == 2:
        return as_image(values, str(path))
    return as_cube(values, dataset, str(path), *timing, **more)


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


@contextmanager
def open_volume(source: str | Path) -> Iterator[Volume]:
    """One image or a stack of them, to be read a slice at a time inside the block.

    TIFF, Zarr and NPY may be of any depth. Other formats are loaded whole.
    """
    with open_dataset(source, {2, 3}, "image") as (dataset, path):
        yield checked_volume(dataset, path)


@contextmanager
def open_dataset(
    source: str | Path, ranks: Collection[int], purpose: str, stacks: bool = False
) -> Iterator[tuple[Dataset, Path]]:
    """The array that ``choose`` picks, and its file, which stays open inside the block."""
    path, name = split_source(source)
    with ExitStack() as files:
        with _reading(path):
            dataset = choose(files.enter_context(_opened(path)), ranks, name, purpose, path, stacks)
        yield dataset, path


def checked_volume(dataset: Dataset, path: Path) -> Volume:
    with _reading(path):
        if dataset.volume:
            _check_size(stack_shape(dataset.shape)[1:], MAX_IMAGE_PIXELS, f"A slice of {path}")
        else:
            _check_size(dataset.shape, MAX_CUBE_VALUES, str(path))
        volume = dataset.as_volume()

    def slices() -> Iterator[np.ndarray]:
        with _reading(path):
            for _, image in zip(range(len(volume)), volume, strict=True):
                yield real_array(image, f"array in {path}")

    return Volume(volume.shape, volume.dtype.newbyteorder("="), slices)


def checked_values(dataset: Dataset, path: Path) -> np.ndarray:
    with _reading(path):
        _check_size(dataset.shape, MAX_CUBE_VALUES, str(path))
        return real_array(dataset.load(), f"array in {path}")


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The file or Zarr folder, and the name after its colon if there is one."""
    path = Path(source).expanduser()
    file, _, name = str(path).rpartition(":")
    with _reading(path):
        if file and not path.exists() and (Path(file).suffix.lower() in OPENERS or Path(file).is_dir()):
            return Path(file), name.replace("\\", "/")
    return path, None


def load(
    source: str | Path, ranks: Collection[int], variable: str | None = None, purpose: str = "image"
) -> tuple[np.ndarray, Dataset]:
    """Load the array that is named or, failing that, the only one with a wanted number of axes.

    From a run, that is its intensity if the ``purpose`` is "image", and its photons if it is "cube".
    """
    path, name = split_source(source)
    with _reading(path), _opened(path) as datasets:
        dataset = choose(datasets, ranks, name if variable is None else str(variable), purpose, path)
        return checked_values(dataset, path), dataset


def _opened(path: Path) -> AbstractContextManager[list[Dataset]]:
    if not path.exists():
        raise FlimfuseError(f"There is no file {path}.")
    if (suffix := ".zarr" if path.is_dir() else path.suffix.lower()) not in OPENERS:
        raise FlimfuseError(f"{path} is not of a type that can be read: {', '.join(OPENERS)}.")
    return OPENERS[suffix](path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FlimfuseError:
        raise
    except Exception as error:
        raise FlimfuseError(_why_unread(path, error)) from error


def _why_unread(path: Path, error: Exception) -> str:
    """Each library has its own errors for a damaged file. The machine's and flimfuse's own are not those."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    raiser = [name for name in modules if not name.startswith(("numpy._core", "numpy.rec"))][-1]
    ours = raiser.startswith("flimfuse.") or isinstance(error, AttributeError | TypeError | LookupError)
    if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
        return f"Cannot read {path}. {describe(error)}"
    if ours or isinstance(error, ImportError | NotImplementedError) or "imagecodecs" in str(error):
        return f"flimfuse cannot read what {path} holds, though the file may be sound: {describe(error)}"
    return f"{path} is damaged, cut short or not a {path.suffix or 'Zarr'} file: {error}"


def _check_size(shape: tuple[int, ...], limit: int, what: str) -> None:
    if math.prod(shape) > limit:
        raise FlimfuseError(f"{what} is {shape_text(shape)}; the limit is {limit:,} values.")


def as_image(values: np.ndarray, source: str) -> np.ndarray:
    image = np.squeeze(values)
    checked_image(image, f"image in {source}")
    return image


def as_cube(
    values: np.ndarray,
    dataset: Dataset,
    source: str,
    period_ns: float | None = None,
    bin_width_ns: float | None = None,
    axes: str | None = None,
    gate_ns: float | None = None,
) -> Cube:
    counts = bins_last(values, dataset, axes, source)
    try:
        timing = checked_timing(
            dataset.bin_width_ns if bin_width_ns is None else bin_width_ns,
            dataset.period_ns if period_ns is None else period_ns,
        )
        gate_ns = dataset.gate_ns if gate_ns is None else gate_ns
        return Cube(counts, *timing, dataset.exposure_ms, dataset.readouts, dataset.start_ns, gate_ns)
    except FlimfuseError as error:
        raise FlimfuseError(f"{source}: {error}") from None
