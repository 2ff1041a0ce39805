"""The frames in users' files, one at a time: a stack, a hyperstack, or numbered files."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from flimfuse.core.checks import shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.axes import bin_order
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.picking import frame_indices, part_at
from flimfuse.storage.readers import as_cube, checked_values, checked_volume, open_dataset, split_source

T = TypeVar("T")
_NUMBER = re.compile("[*#]")  # Windows expands a * even in quotes
_SAME_TIMING = 0.002  # a measured laser rate wanders by less than this share from file to file


class Moment(NamedTuple):
    """A frame's ``step`` along t, z and c, and its time, channel and height if the file says."""

    step: dict[str, int]
    time_s: float | None = None
    channel: str | None = None
    z_um: float | None = None


@dataclass(frozen=True)
class Series(Generic[T]):
    """Each call of ``frames`` reads them from the first. All have one shape and type."""

    moments: list[Moment]
    frames: Callable[[], Iterator[T]]
    pixel_um: float | None = None

    def __len__(self) -> int:
        return len(self.moments)


@contextmanager
def open_images(source: str | Path) -> Iterator[Series[np.ndarray]]:
    """One (y, x) image or many, to be read inside the block."""
    with _opened(source, 2) as (found, kind):

        def images() -> Iterator[np.ndarray]:
            for values, _, _ in found.frames():
                yield np.squeeze(values).astype(kind(values, np.float32), copy=False)

        yield Series(found.moments, images, found.pixel_um)


@contextmanager
def open_cubes(source: str | Path, axes: str | None = None, **timing: float | None) -> Iterator[Series[Cube]]:
    """The same for cubes, with the arguments of ``read_cube``. The first settles the axes for all."""
    with _opened(source, 3) as (found, kind):

        def cubes() -> Iterator[Cube]:
            order, first = axes[-3:] if axes else None, None
            for values, dataset, name in found.frames():
                if dataset.bin_axis is None:
                    order = order or bin_order(np.squeeze(values), dataset, name)
                cube = as_cube(values, dataset, name, axes=order, **timing)
                first = first or (cube.bin_width_ns, cube.period_ns)
                if not np.allclose((cube.bin_width_ns, cube.period_ns), first, _SAME_TIMING, 0):
                    raise FlimfuseError(f"{name} has another bin width or laser rate than the first file.")
                whole = cube.counts.dtype if len(found) == 1 else kind(values, np.uint32)
                yield replace(cube, counts=cube.counts.astype(whole, copy=False))

        yield Series(found.moments, cubes, found.pixel_um)


def numbered_files(source: str | Path) -> dict[int, str]:
    """The sources whose number takes the place of a * or # in the file's name, if it has one, in order."""
    path, name = split_source(source)
    if len(parts := _NUMBER.split(path.name)) != 2 or path.exists():
        return {}
    pattern, found = re.compile("([0-9]+)".join(map(re.escape, parts))), {}
    for file in path.parent.glob("*"):
        if match := pattern.fullmatch(file.name):
            if (number := int(match[1])) in found:
                raise FlimfuseError(f"Two files that are named like {path} have the number {number}.")
            found[number] = f"{file}:{name}" if name else str(file)
    if not found:
        raise FlimfuseError(f"There is no file {path}, nor any with a number in place of its * or #.")
    return dict(sorted(found.items()))


Loaded = tuple[np.ndarray, Dataset, str]
"""A frame's values, what its file says of them, and its name for messages."""


@contextmanager
def _opened(source: str | Path, rank: int) -> Iterator[tuple[Series[Loaded], Callable[..., Any]]]:
    """Also gives the type for a frame: its own if that is narrow and the same for all, or else a wide one."""
    opened = partial(open_dataset, ranks={rank}, purpose="image" if rank == 2 else "cube")
    if files := numbered_files(source):
        yield _of_files(files, opened), lambda values, wide: wide
        return
    with opened(source, stacks=True) as (dataset, path):
        found = _of_stack(dataset, rank, path)
        yield found, lambda values, wide: values.dtype if values.dtype in (np.uint8, np.uint16) else wide


def _of_stack(dataset: Dataset, rank: int, path: Path) -> Series[Loaded]:
    if (stack := dataset.stack) and len(indices := frame_indices(stack, rank)) > 1:
        times_s = stack.times_s() if "T" in indices[0] else []
        named = len(stack.channels) == (stack.sizes["C"] if "C" in indices[0] else 1)
        moments = [
            Moment(
                {axis.lower(): index for axis, index in at.items()},
                times_s[at["T"]] if times_s else None,
                stack.channels[at.get("C", 0)] if named else None,
                at["Z"] * stack.z_step_um if "Z" in at and stack.z_step_um else None,
            )
            for at in indices
        ]
        parts = [part_at(dataset, at) for at in indices]
    elif dataset.rank == rank:
        moments, parts = [Moment({})], [dataset]
    else:
        volume, shape = checked_volume(dataset, path), [length for length in dataset.shape if length > 1]
        plain = replace(dataset, bin_axis=None)

        def stacked() -> Iterator[Loaded]:
            slices = iter(volume)
            for _ in range(shape[0]):
                yield np.stack(list(islice(slices, math.prod(shape[1:-2])))), plain, str(path)

        return Series([Moment({"t": t}) for t in range(shape[0])], stacked, dataset.pixel_um)
    return Series(moments, lambda: ((checked_values(p, path), p, str(path)) for p in parts), dataset.pixel_um)


def _of_files(
    files: dict[int, str], opened: Callable[[str], AbstractContextManager[tuple[Dataset, Path]]]
) -> Series[Loaded]:
    """A file is a frame, and a missing number leaves a gap in time."""
    shapes = {}
    for source in files.values():
        with opened(source) as (dataset, path):
            shapes[source] = dataset.shape
    ragged = path.suffix.lower() == ".ptu"  # whose bins end with its latest photon
    shape = max(shapes.values(), key=lambda shape: shape[-1])
    for source, own in shapes.items():
        if own[:-1] != shape[:-1] or (own != shape and not ragged):
            raise FlimfuseError(f"{source} is {shape_text(own)}, but another file is {shape_text(shape)}.")

    def frames() -> Iterator[Loaded]:
        for source in files.values():
            with opened(source) as (part, file):
                values = checked_values(part, file)
            if values.shape != shape:
                values = np.pad(values, [(0, 0), (0, 0), (0, shape[-1] - values.shape[-1])])
            yield values, part, source

    first = min(files)
    stride = math.gcd(*(number - first for number in files)) or 1
    return Series([Moment({"t": (number - first) // stride}) for number in files], frames, dataset.pixel_um)
