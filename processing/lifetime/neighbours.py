"""Sums over each pixel's neighbourhood. In a list of pixels, neighbours are those next in the list."""

import cv2
import numpy as np

NEAR, FAR = 5, 15  # sides, in pixels
_DOUBTFUL, _CLEAR = 2.5, 4.0  # standard errors: noise passes the first in 1% of pixels, the second in none


class Neighbourhood:
    """For flat float32 maps of an image of this shape."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        size = int(np.prod(shape))
        self._is_image = len(shape) > 1 and 1 < shape[-1] < size
        self._shape = (-1, shape[-1]) if self._is_image else (1, size)

    def total(self, values: np.ndarray, side: int) -> np.ndarray:
        """The sum over the side × side pixels around each, itself among them."""
        window = (side, side) if self._is_image else (side * side, 1)
        image = values.astype(np.float32, copy=False).reshape(self._shape)
        return cv2.boxFilter(image, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT).ravel()

    def others(self, values: np.ndarray, side: int) -> np.ndarray:
        """The same without the pixel itself, and so independent of its noise."""
        return self.total(values, side) - values

    def mean(self, values: np.ndarray, sizes: np.ndarray | int, weights: np.ndarray, side: int) -> np.ndarray:
        """Σ weights·values / Σ weights·sizes over the others."""
        weights = weights.astype(np.float32, copy=False)
        return self.others(values * weights, side) / np.maximum(self.others(sizes * weights, side), 1e-2)

    def highest(self, values: np.ndarray) -> np.ndarray:
        """The highest value among the pixels that touch each."""
        ring = np.ones((3, 3), np.uint8)
        ring[1, 1] = 0
        return cv2.dilate(values.reshape(self._shape), ring).ravel()


def belief(sigmas: np.ndarray) -> np.ndarray:
    """How much of a difference of so many standard errors is taken as real: from none to all of it."""
    return np.clip((np.abs(sigmas) - _DOUBTFUL) / (_CLEAR - _DOUBTFUL), 0, 1)
