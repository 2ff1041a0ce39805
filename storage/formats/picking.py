"""A part of a stack: ``@3`` is its frame 3, and ``@c=1,t=0`` picks along the axes that the file names."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset, Hyperstack

_MOST_CHANNELS = 8  # an axis C that is longer is taken for the bins, where the file names none for them


def frame_axes(stack: Hyperstack, rank: int) -> dict[str, int]:
    """The axes along which a stack has several images (``rank`` 2) or cubes (3), with time first."""
    axes = [axis for axis in stack.sizes if axis not in "YXH"]
    if rank == 3 and "H" not in stack.sizes:
        bins = [axis for axis in axes if axis != "C" or stack.sizes[axis] > _MOST_CHANNELS] or axes
        axes = [axis for axis in axes if axis != bins[-1]]
    return {axis: stack.sizes[axis] for axis in "TZC" if axis in axes}


def frame_indices(stack: Hyperstack, rank: int) -> list[dict[str, int]]:
    axes = frame_axes(stack, rank)
    return [dict(zip(axes, at, strict=True)) for at in itertools.product(*map(range, axes.values()))]


def part_at(whole: Dataset, at: dict[str, int]) -> Dataset:
    """What is left of a hyperstack at these indices."""
    stack = whole.stack
    assert stack
    sizes = {axis: length for axis, length in stack.sizes.items() if axis not in at}
    channels = stack.channels[at["C"] : at["C"] + 1] if "C" in at else stack.channels
    rest = replace(stack, sizes=sizes, read=lambda more: stack.read(at | more), channels=channels)
    shape, axis = tuple(sizes.values()), rest.bin_axis
    return replace(whole, shape=shape, load=lambda: rest.read({}), bin_axis=axis, volume=None, stack=rest)


def picked(whole: Dataset, text: str, rank: int, path: Path) -> Dataset:
    """``rank`` is that of a frame: 2 for an image and 3 for a cube."""
    if not text.isdigit():
        part = part_at(whole, dict(_index(whole, item, path) for item in text.split(",")))
    elif whole.stack and (rank == 3 or whole.bin_axis is None):
        indices = frame_indices(whole.stack, rank)
        part = part_at(whole, indices[_within(int(text), len(indices), "frame", whole, path)])
    else:
        part = _slice(whole, int(text), rank, path)
    return replace(part, name=f"{whole.name}@{text}")


def _index(whole: Dataset, item: str, path: Path) -> tuple[str, int]:
    axis, _, value = (word.strip() for word in item.partition("="))
    if not whole.stack or (axis := axis.upper()) not in (axes := frame_axes(whole.stack, 2)):
        raise FlimfuseError(f"{path} names no axis {axis.lower()}. Pick a frame by its number, as in @0.")
    if value.isdecimal():
        return axis, _within(int(value), axes[axis], f"{axis.lower()} =", whole, path)
    if axis != "C" or value not in (names := whole.stack.channels):
        listing = ", ".join(whole.stack.channels) or "none"
        raise FlimfuseError(f"{path} has no {item}. Give a number from 0, or a channel's name ({listing}).")
    return axis, names.index(value)


def _slice(whole: Dataset, index: int, rank: int, path: Path) -> Dataset:
    """Of a stack with unnamed axes, whose last are the frame's."""
    if whole.bin_axis is not None and rank == 3:
        _within(index, 1, "frame", whole, path)
        return whole
    lengths = [length for length in whole.shape if length > 1]
    shape, rows = tuple(lengths[-rank:]), math.prod(lengths[-rank:-2])
    _within(index, math.prod(lengths[:-rank]), "slice" if rank == 2 else "frame", whole, path)

    def load() -> np.ndarray:
        if whole.slice_at:
            return whole.slice_at(index)
        return np.stack([*itertools.islice(whole.as_volume(), index * rows, (index + 1) * rows)]).reshape(
            shape
        )

    return replace(whole, shape=shape, load=load, bin_axis=None, volume=None, slice_at=None, stack=None)


def _within(index: int, count: int, what: str, whole: Dataset, path: Path) -> int:
    if index >= count:
        raise FlimfuseError(f"{path} has no {what} {index}: {whole.name} has {count}, counted from 0.")
    return index
