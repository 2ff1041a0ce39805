"""A stack of images that is read one slice at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Volume:
    """(z, y, x). Each loop over it reads its slices in order, from the first."""

    shape: tuple[int, ...]
    dtype: np.dtype
    slices: Callable[[], Iterator[np.ndarray]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.slices()

    def __len__(self) -> int:
        return self.shape[0]


def stack_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The (z, y, x) of an image or a stack, whatever axes of length one it was saved with."""
    *depth, height, width = (length for length in shape if length > 1)
    return math.prod(depth), height, width


def volume_of(array: np.ndarray) -> Volume:
    """An image or a stack that is in memory."""
    stack = array.reshape(stack_shape(array.shape))
    return Volume(stack.shape, stack.dtype, stack.__iter__)


def by_first_axis(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[tuple], np.ndarray]) -> Volume:
    """An array that ``read`` indexes on the disk, one step of its first long axis at a time."""
    stack, axis = stack_shape(shape), next(axis for axis, length in enumerate(shape) if length > 1)
    steps = [(0,) * axis + (step,) for step in range(shape[axis])] if stack[0] > 1 else [()]
    return Volume(stack, dtype, lambda: (image for at in steps for image in read(at).reshape(-1, *stack[1:])))
