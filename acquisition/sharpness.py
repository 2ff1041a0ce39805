"""How sharp a picture is, and where a series of them peaks.

Sharpness is Tenengrad's, the mean squared gradient, over the squared mean so that bleaching cancels. The two
diagonals of each 2×2 block give two pictures of the same light: the product of their gradients then has no
bias from noise, and their difference gives its standard error.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.drivers.autofocus import FocusLost

_SMOOTHING_PX = 1.0
"""In blocks. Finer detail than this is mostly noise, in a camera that samples its optics fully."""
_PIXELS_ALIKE = 2 * np.pi * _SMOOTHING_PX**2
"""How many neighbours the smoothing makes alike."""
_CLEAR_ERRORS, _CLEAR_SHARE = 5.0, 0.1
"""A peak stands above both ends of the series by this many standard errors, and this share of its height."""


@dataclass(frozen=True)
class Sharpness:
    value: float
    error: float


def sharpness(picture: np.ndarray) -> Sharpness:
    rows, columns = np.array(picture.shape) // 2 * 2
    even = picture[:rows, :columns].astype(np.float32)
    one, other = _gradients(even[::2, ::2] + even[1::2, 1::2]), _gradients(even[::2, 1::2] + even[1::2, ::2])
    scale = float(even.mean()) ** 2 or 1.0
    noise = float(np.mean(np.square(one - other))) / 2
    return Sharpness(float(np.mean(one * other)) / scale, noise * np.sqrt(_PIXELS_ALIKE / one.size) / scale)


def sharpest(depths_um: list[float], series: list[Sharpness]) -> float:
    """The depth of the peak, between the steps. Raises FocusLost if the series shows none."""
    if not series:
        raise FocusLost("The camera missed every trigger.")
    values = np.array([each.value for each in series])
    best = int(values.argmax())
    clear = max(_CLEAR_ERRORS * series[best].error, _CLEAR_SHARE * values[best])
    if min(values[best], np.ptp(values)) <= clear:
        raise FocusLost("The picture is no sharper at one depth than at another.")
    if values[best] - max(values[0], values[-1]) <= clear:
        raise FocusLost("The picture is sharpest at the end of the search. Raise autofocus.range_um.")
    around = np.s_[best - 1 : best + 2]
    curve = np.polyfit(np.subtract(depths_um[around], depths_um[best]), values[around], 2)
    return depths_um[best] - float(curve[1] / (2 * curve[0]))


def _gradients(picture: np.ndarray) -> np.ndarray:
    return np.stack(np.gradient(cv2.GaussianBlur(picture, (0, 0), _SMOOTHING_PX)))
