"""How a detector sees a finer image: the forward models that simulations and reconstructions share."""

import math

import cv2
import numpy as np

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


def camera_view(sharp: np.ndarray, *, factor: int, blur_px: float) -> np.ndarray:
    """``sharp`` under a Gaussian blur, averaged over blocks of ``factor`` × ``factor``, without noise.

    ``blur_px`` is the FWHM in camera pixels of the blur and the pixel together. Light is conserved, and
    the edges reflect.

    >>> camera_view(np.ones((20, 30), np.float32), factor=5, blur_px=2.0).shape
    (4, 6)
    """
    variance = (blur_px * factor / FWHM_PER_SIGMA) ** 2 - (factor**2 - 1) / 12
    blurred = cv2.GaussianBlur(sharp, (0, 0), math.sqrt(max(variance, 0.01)), borderType=cv2.BORDER_REFLECT)
    return cv2.resize(blurred, [side // factor for side in sharp.shape[::-1]], interpolation=cv2.INTER_AREA)


def block_sums(array: np.ndarray, factor: int) -> np.ndarray:
    """Sums over whole blocks of ``factor`` × ``factor`` on the first two axes."""
    rows, columns = array.shape[0] // factor, array.shape[1] // factor
    whole = array[: rows * factor, : columns * factor]
    return whole.reshape(rows, factor, columns, factor, *array.shape[2:]).sum(axis=1).sum(axis=2)
