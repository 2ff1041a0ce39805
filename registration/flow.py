"""The specimen's motion between two of the camera's pictures: Lucas–Kanade optical flow on a pyramid.

Flows are chained over dozens of frames. Their noise cancels from one step to the next, but a bias of a
hundredth of a pixel adds up. So pictures are never interpolated: they are compared at whole-pixel shifts, and
the rest of the shift comes from their slopes.
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.kernels import kernel
from flimfuse.registration.displacement import NODE, at_rest
from flimfuse.registration.levels import levelled, levels_of, noise_variance

_COARSEST = 12  # pixels on the shorter side of the pyramid's top: fewer hold no pattern
_STEPS = 2  # Gauss–Newton steps on each level
_SHADING = 13  # pixels: what is smoother than this may be a change of brightness, and is left out
_WINDOW = 0.6  # the Gaussian over which the motion is taken as even, in nodes
_DAMPING = 0.1  # per unit of variance that no shift explains, so that unrelated pictures move little
_NOISE_DAMPING = 0.03  # per unit of the ratio of noise to structure, so that blank pictures do not move
# Farid and Simoncelli's matched pair of filters. Plain differences misjudge thin lines' motion by a tenth.
_SMOOTH = np.array([0.037659, 0.249153, 0.426375, 0.249153, 0.037659])
_SLOPE = np.array([-0.109604, -0.276691, 0.0, 0.276691, 0.109604])

Planes = tuple[np.ndarray, ...]


def thumbnail(picture: np.ndarray, factor: tuple[int, int]) -> np.ndarray:
    """A picture on the output grid, with one pixel to a SPAD pitch."""
    size = max(picture.shape[1] // factor[1], 1), max(picture.shape[0] // factor[0], 1)
    picture = picture.astype(np.float32, copy=False)
    if picture.shape == (4 * size[1], 4 * size[0]):  # OpenCV halves twice in a third of the time
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def optical_flow(source: np.ndarray, target: np.ndarray, expected: ArrayLike = (0.0, 0.0)) -> np.ndarray:
    """The flow u between thumbnails, with source(x) = target(x + u(x)). With nothing to follow, ``expected``.

    Each step solves (Σ g gᵀ + λ) δu = −Σ g r over a window, with the pictures' slope g and difference r.
    """
    pair = [levelled(picture, levels_of(picture)) for picture in (source, target)]
    noise = sum(noise_variance(picture) for picture in pair)
    least_damping = _NOISE_DAMPING * NODE**2 * noise / max(1 - noise, 0.01) + 1e-6
    unknown = [~np.isfinite(picture) for picture in pair]
    pair[0][unknown[0]] = pair[1][unknown[1]] = 0
    pyramid = [pair]
    while min(pyramid[-1][0].shape) >= 2 * _COARSEST:
        pyramid.append([cv2.pyrDown(picture) for picture in pyramid[-1]])
    flow = at_rest(pyramid[-1][0].shape) + np.asarray(expected, np.float32) / 2 ** len(pyramid)
    for depth, level in reversed(list(enumerate(pyramid))):
        first, second = (_with_slopes(picture) for picture in level)
        every = np.s_[:: 2**depth, :: 2**depth]
        first[0][unknown[0][every]] = second[0][unknown[1][every]] = np.nan
        flow = 2 * cv2.resize(cv2.medianBlur(flow, 3), at_rest(first[0].shape).shape[1::-1])
        for _ in range(_STEPS):
            sums = _normal_equations(first, second, cv2.resize(flow, None, fx=NODE, fy=NODE))
            _step(flow, cv2.GaussianBlur(sums, (5, 5), _WINDOW), least_damping)
    return flow


def _with_slopes(picture: np.ndarray) -> Planes:
    """A picture's detail, and its slopes along y and x."""
    detail = picture - cv2.blur(picture, (_SHADING, _SHADING))
    filters = (_SMOOTH, _SMOOTH), (_SMOOTH, _SLOPE), (_SLOPE, _SMOOTH)
    return tuple(cv2.sepFilter2D(detail, -1, across, down) for across, down in filters)


@kernel
def _normal_equations(first: Planes, second: Planes, flow: np.ndarray) -> np.ndarray:
    """Each node's sums of gy², gy·gx, gx², gy·r, gx·r and r², given the ``flow`` at every pixel."""
    height, width = first[0].shape
    sums = np.zeros((flow.shape[0] // NODE, flow.shape[1] // NODE, 6), np.float32)
    for y in range(height):
        for x in range(width):
            dy, dx = np.rint(flow[y, x, 0]), np.rint(flow[y, x, 1])
            if not (1 <= y + dy < height - 1 and 1 <= x + dx < width - 1):
                continue
            there = np.uint32(y + int(dy)), np.uint32(x + int(dx))
            gy = (first[1][y, x] + second[1][there]) * np.float32(0.5)
            gx = (first[2][y, x] + second[2][there]) * np.float32(0.5)
            r = second[0][there] - first[0][y, x] + gy * (flow[y, x, 0] - dy) + gx * (flow[y, x, 1] - dx)
            if np.isfinite(r):
                terms = gy * gy, gy * gx, gx * gx, gy * r, gx * r, r * r
                for k in range(6):
                    sums[y // NODE, x // NODE, k] += terms[k]
    return sums


@kernel
def _step(flow: np.ndarray, sums: np.ndarray, least_damping: float) -> None:
    """Improve the flow in place. A first solution shows how much no shift explains, which sets λ."""
    for i in range(flow.shape[0]):
        for j in range(flow.shape[1]):
            yy, yx, xx, yr, xr, rr = sums[i, j]
            damping, dy, dx = least_damping, 0.0, 0.0
            for _ in range(2):
                determinant = (yy + damping) * (xx + damping) - yx * yx
                dy = (yx * xr - (xx + damping) * yr) / determinant
                dx = (yx * yr - (yy + damping) * xr) / determinant
                damping = least_damping + _DAMPING * max(rr + dy * yr + dx * xr, 0)
            if np.isfinite(dy + dx):
                flow[i, j, 0] += dy
                flow[i, j, 1] += dx
