"""The specimen's motion between two of the camera's pictures: Lucas–Kanade optical flow on a pyramid.

Flows are chained over dozens of frames. Their noise cancels from one step to the next, but a bias of a
hundredth of a pixel adds up. So pictures are never interpolated: they are compared at whole-pixel shifts, and
the rest of the shift comes from their slopes.
"""

from functools import cached_property, lru_cache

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
_FILTERS = (_SMOOTH, _SMOOTH), (_SMOOTH, _SLOPE), (_SLOPE, _SMOOTH)


class Pyramid:
    """A thumbnail on the common scale, with the ``levels`` that put it there and the variance of its ``noise``."""

    def __init__(self, picture: np.ndarray) -> None:
        self.levels = levels_of(picture)
        self._picture = levelled(picture, self.levels)
        self.noise = noise_variance(self._picture)

    @cached_property
    def planes(self) -> list[np.ndarray]:
        """From the coarsest size on: the detail and its slopes along y and x, in a margin of one node.

        The detail is NaN where it is unknown, and from the picture's outermost pixels on.
        """
        unknown, planes = ~np.isfinite(self._picture), []
        sizes = [np.where(unknown, np.float32(0), self._picture)]
        while min(sizes[-1].shape) >= 2 * _COARSEST:
            sizes.append(cv2.pyrDown(sizes[-1]))
        for depth, picture in enumerate(sizes):
            (height, width), detail = picture.shape, picture - cv2.blur(picture, (_SHADING, _SHADING))
            planes.append(
                np.full((3, *(n + -n % NODE + 2 * NODE for n in picture.shape)), np.nan, np.float32)
            )
            within = planes[-1][:, NODE : NODE + height, NODE : NODE + width]
            for out, (across, down) in zip(within, _FILTERS, strict=True):
                cv2.sepFilter2D(detail, -1, across, down, dst=out)
            within[0][unknown[:: 2**depth, :: 2**depth]] = np.nan
            within[0, :: max(height - 1, 1)] = within[0, :, :: max(width - 1, 1)] = np.nan
        return planes[::-1]


def pyramid_of(picture: np.ndarray) -> Pyramid:
    """The last few are kept, since a stream's picture is one flow's target and the next one's source."""
    return _pyramid(picture.astype(np.float32, copy=False).tobytes(), picture.shape)


@lru_cache(maxsize=3)
def _pyramid(picture: bytes, shape: tuple[int, ...]) -> Pyramid:
    return Pyramid(np.frombuffer(picture, np.float32).reshape(shape).copy())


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
    before, after = pyramid_of(source), pyramid_of(target)
    noise = before.noise + after.noise
    least_damping = _NOISE_DAMPING * NODE**2 * noise / max(1 - noise, 0.01) + 1e-6
    flow = at_rest((1, 1)) + np.asarray(expected, np.float32) / 2 ** len(before.planes)
    for first, second in zip(before.planes, after.planes, strict=True):
        flow = 2 * cv2.resize(cv2.medianBlur(flow, 3), [side // NODE - 2 for side in first.shape[:0:-1]])
        for _ in range(_STEPS):
            sums = _normal_equations(first, second, flow, cv2.resize(flow, None, fx=NODE, fy=NODE))
            _step(flow, cv2.GaussianBlur(sums, (5, 5), _WINDOW), least_damping)
    return flow


@kernel
def _normal_equations(
    first: np.ndarray, second: np.ndarray, flow: np.ndarray, dense: np.ndarray
) -> np.ndarray:
    """Each node's sums of gy², gy·gx, gx², gy·r, gx·r and r², with the flow also ``dense``, at every pixel."""
    sums, at = np.empty((len(flow), flow.shape[1], 6), np.float32), np.uint64
    last_y, last_x = np.float32(first.shape[1] - NODE), np.float32(first.shape[2] - NODE)
    half, zero = np.float32(0.5), np.float32(0)
    for i in range(len(flow)):
        for j in range(flow.shape[1]):
            down, right = np.rint(flow[i, j, 0]), np.rint(flow[i, j, 1])  # further off, it meets the margin
            top = np.int32(min(max(np.float32(NODE * i + NODE) + down, zero), last_y))
            left = np.int32(min(max(np.float32(NODE * j + NODE) + right, zero), last_x))
            yy = yx = xx = yr = xr = rr = zero
            for v in range(NODE):
                y, here, there = NODE * i + v, NODE * i + NODE + v, at(top + v)
                for u in range(NODE):
                    x, own, met = NODE * j + u, NODE * j + NODE + u, at(left + u)
                    gy = half * (first[1, here, own] + second[1, there, met])
                    gx = half * (first[2, here, own] + second[2, there, met])
                    r = second[0, there, met] - first[0, here, own]
                    r += gy * (dense[y, x, 0] - down) + gx * (dense[y, x, 1] - right)
                    known = np.isfinite(r)
                    gy, gx, r = gy if known else zero, gx if known else zero, r if known else zero
                    yy, yx, xx = yy + gy * gy, yx + gy * gx, xx + gx * gx
                    yr, xr, rr = yr + gy * r, xr + gx * r, rr + r * r
            sums[i, j, 0], sums[i, j, 1], sums[i, j, 2] = yy, yx, xx
            sums[i, j, 3], sums[i, j, 4], sums[i, j, 5] = yr, xr, rr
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
