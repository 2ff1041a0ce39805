"""The specimen's motion between two of the camera's pictures: Lucas–Kanade optical flow on a pyramid.

Flows are chained over dozens of frames. Their noise cancels from one step to the next, but a bias of a
hundredth of a pixel adds up. So pictures are never interpolated: they are compared at whole-pixel shifts, and
the rest of the shift comes from their slopes.
"""

from collections import deque
from functools import cached_property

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
_RECENT: deque[tuple[tuple, "Pyramid"]] = deque(maxlen=3)


class Pyramid:
    """A thumbnail on the common scale, with its ``levels`` and the variance of its ``noise``."""

    def __init__(self, picture: np.ndarray) -> None:
        self.levels = levels_of(picture)
        self._picture = levelled(picture, self.levels)
        self.noise = noise_variance(self._picture)

    @cached_property
    def planes(self) -> list[np.ndarray]:
        """From the coarsest size on: the detail, which is NaN where unknown, and its slopes along y and x."""
        unknown, planes = ~np.isfinite(self._picture), []
        sizes = [np.where(unknown, np.float32(0), self._picture)]
        while min(sizes[-1].shape) >= 2 * _COARSEST:
            sizes.append(cv2.pyrDown(sizes[-1]))
        for depth, picture in enumerate(sizes):
            detail = picture - cv2.blur(picture, (_SHADING, _SHADING))
            planes.append(np.empty((3, *picture.shape), np.float32))
            for out, (across, down) in zip(planes[-1], _FILTERS, strict=True):
                cv2.sepFilter2D(detail, -1, across, down, dst=out)
            planes[-1][0][unknown[:: 2**depth, :: 2**depth]] = np.nan
        return planes[::-1]


def pyramid_of(picture: np.ndarray) -> Pyramid:
    """The last few are kept, since a stream's picture is one flow's target and the next one's source."""
    contents = picture.shape, picture.astype(np.float32, copy=False).tobytes()
    pyramid = next((made for known, made in [*_RECENT] if known == contents), None)
    if pyramid is None:
        _RECENT.append((contents, pyramid := Pyramid(picture.astype(np.float32))))
    return pyramid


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
        flow = 2 * cv2.resize(cv2.medianBlur(flow, 3), at_rest(first.shape[1:]).shape[1::-1])
        for _ in range(_STEPS):
            sums = _normal_equations(first, second, np.rint(flow), cv2.resize(flow, None, fx=NODE, fy=NODE))
            _step(flow, cv2.GaussianBlur(sums, (5, 5), _WINDOW), least_damping)
    return flow


@kernel
def _normal_equations(
    first: np.ndarray, second: np.ndarray, whole: np.ndarray, flow: np.ndarray
) -> np.ndarray:
    """Each node's sums of gy², gy·gx, gx², gy·r, gx·r and r².

    It meets the second picture at a ``whole`` number of pixels, and the ``flow`` is given at every pixel.
    """
    sums, columns = np.empty((*whole.shape[:2], 6), np.float32), np.empty((6, flow.shape[1]), np.float32)
    for i in range(len(whole)):
        columns[:], start = 0, 0
        for j in range(1, whole.shape[1] + 1):  # Nodes with the same shift go together, in vectors.
            down, right = whole[i, start, 0], whole[i, start, 1]
            if j == whole.shape[1] or whole[i, j, 0] != down or whole[i, j, 1] != right:
                for y in range(NODE * i, NODE * i + NODE):
                    _add_products(first, second, flow, (y, NODE * start, NODE * j), (down, right), columns)
                start = j
        for k in range(6):
            for j in range(whole.shape[1]):
                sums[i, j, k] = 0
                for x in range(NODE):
                    sums[i, j, k] += columns[k, NODE * j + x]
    return sums


@kernel
def _add_products(
    first: np.ndarray, second: np.ndarray, flow: np.ndarray, part: tuple, shift: tuple, out: np.ndarray
) -> None:
    """For a ``part`` of one row, less what the ``shift`` takes beyond the second picture."""
    (y, start, stop), (down, right), half, zero = part, shift, np.float32(0.5), np.float32(0)
    (_, height, width), dx = first.shape, np.int64(right)
    there, at = y + np.int64(down), np.uint64
    if y >= height or not 0 < there < height - 1:
        return
    start = max(start, 1 - dx)
    for n in range(at(max(min(stop, width, width - 1 - dx) - start, 0))):
        x, met = at(start) + n, at(start + dx) + n
        gy = half * (first[1, y, x] + second[1, there, met])
        gx = half * (first[2, y, x] + second[2, there, met])
        r = second[0, there, met] - first[0, y, x]
        r += gy * (flow[y, x, 0] - down) + gx * (flow[y, x, 1] - right)
        known = np.isfinite(r)
        gy, gx, r = gy if known else zero, gx if known else zero, r if known else zero
        out[0, x], out[1, x], out[2, x] = out[0, x] + gy * gy, out[1, x] + gy * gx, out[2, x] + gx * gx
        out[3, x], out[4, x], out[5, x] = out[3, x] + gy * r, out[4, x] + gx * r, out[5, x] + r * r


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
