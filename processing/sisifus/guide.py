"""The intensity image as a guide: its brightness and its shapes, free of gain, offset and rotation."""

import cv2
import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.processing.sisifus.compute import quantiles
from flimfuse.processing.sisifus.interpolation import filled
from flimfuse.processing.sisifus.lattice import pixels, read

DARK = 0.03  # the logarithm flattens below this share of the image's range
HOT_RANGES = 3  # a point of light blurred by σ = 0.7 pixel stands 2.8 of its neighbours' ranges above them
HOT_FLOOR = 0.02  # of the image's range: a smaller spike does no harm
FEATURES, PULLS = 7, 3


def log_brightness(intensity: np.ndarray, blurred: bool = True) -> np.ndarray:
    """log(0.03 + I), where I runs from 0 at the 1st percentile to 1 at the 99.5th, after a 3×3 blur.

    NaN and hot pixels are filled in from around them, so they show no shapes.
    """
    image = filled(intensity)
    low, high = quantiles(image, 0.01, 0.995)
    spread = max(high - low or float(np.ptp(image)), 1e-30)
    light = _rescaled(image, np.float32(low), np.float32(1 / spread))
    if blurred:
        cv2.GaussianBlur(light, (3, 3), 0, dst=light)
    return cv2.log(light, dst=light)


def coarse_features(brightness: np.ndarray) -> np.ndarray:
    """What ``live`` learns from, at every second pixel and one beyond: (y, feature, x).

    The features are the brightness, its blurs over 1 and 4 pixels, and the four shapes of ``_pool``.
    """
    half = cv2.copyMakeBorder(cv2.pyrDown(brightness), 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    rows = np.empty((len(half), FEATURES, half.shape[1]), np.float32)
    rows[:, 1] = rows[:, 0] = half
    rows[:-1, 0, :-1] = brightness[::2, ::2]
    cv2.GaussianBlur(half, (9, 9), 1.8, dst=rows[:, 2])
    _pool(curvature(half), 1.5, 0.03, rows, 3)
    return rows


def fine_features(brightness: np.ndarray, unblurred: np.ndarray) -> np.ndarray:
    """What ``best`` learns from, as (feature, y, x): blurs, bands, shapes and slopes of 1 to 12 pixels."""
    rows = np.empty((len(brightness), 27, brightness.shape[1]), np.float32)
    planes = rows.swapaxes(0, 1)
    blurs = [brightness, *(_blur(brightness, sigma) for sigma in (1.4, 3, 6, 12))]
    planes[:8] = brightness, blurs[1], blurs[3], np.exp(brightness), *-np.diff(blurs, axis=0)
    planes[26] = unblurred - brightness
    narrow, wide = curvature(_blur(brightness, 0.8)), curvature(_blur(brightness, 2.5))
    _pool(narrow, 1.5, 0.015, rows, 8)
    _pool(narrow, 3.5, 0.015, rows, 12)
    _pool(wide, 5, 0.002, rows, 16)
    for start, curved, sigma in ((20, narrow, 0.8), (23, wide, 2.5)):
        planes[start : start + 3] = np.hypot(*_gradient(brightness, sigma)), curved[0] - curved[2], curved[1]
    return planes.copy()


def pulls(brightness: np.ndarray) -> np.ndarray:
    """Three (y, x) shifts, in pixels, that lead from each pixel towards the middle of its cell: (6, y, x).

    Two are mean shifts, σ²·gradient, at two blurs. The third is the end of a climb of ten pixels,
    which parts touching cells along the valley between them.
    """
    narrow = _gradient(brightness, 2)
    steepness = np.hypot(*narrow)
    uphill = narrow / (steepness + quantiles(steepness, 0.5)[0] / 2 + 1e-6)
    start = pixels(brightness.shape)
    reached = start.copy()
    for _ in range(10):
        reached += read(uphill, reached, 1).T
        np.clip(reached, 0, start[-1], out=reached)
    climb = (reached - start).T.reshape(narrow.shape)
    return np.concatenate([2**2 * narrow, 5**2 * _gradient(brightness, 5), climb])


def curvature(image: np.ndarray) -> np.ndarray:
    """How much each pixel is a blob, a ridge and a valley, from the principal curvatures a ≥ b.

    These are max(−a, 0), max(−b, 0) − max(−a, 0) and max(a, 0), as (3, y, x).
    """
    return _curvature(cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REFLECT_101))


def _pool(curved: np.ndarray, sigma: float, floor: float, out: np.ndarray, first: int) -> None:
    """The roots of the three curvatures averaged over ``sigma``, and the blobs' share of the bright shapes.

    Averaging tells the dim flank of a vesicle from that of a membrane, which look alike close up.
    Curvatures under the ``floor`` are the camera's noise. The four become features from the ``first`` on.
    """
    size = 2 * round(2.6 * sigma) + 1
    for feature, plane in enumerate(curved, first):
        cv2.GaussianBlur(plane, (size, size), sigma, dst=out[:, feature])
    _compress(out, first, np.float32(floor))


def _gradient(brightness: np.ndarray, sigma: float) -> np.ndarray:
    blurred = _blur(brightness, sigma)
    return np.stack([cv2.Sobel(blurred, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1)])


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


@finite_kernel
def _rescaled(image: np.ndarray, low: float, gain: float) -> np.ndarray:
    """DARK + gain·(image − low), with each pixel that is sharper than optics allow set to its neighbours'."""
    out, floor = np.empty_like(image), np.float32(HOT_FLOOR) / gain
    for y in range(len(image)):
        up, down = image[abs(y - 1) % len(image)], image[y + 1 if y + 1 < len(image) else y - 1]
        row, new = image[y], out[y]
        new[0], new[-1] = row[0], row[-1]
        for x in range(len(row) - 2):
            ring = up[x], up[x + 1], up[x + 2], row[x], row[x + 2], down[x], down[x + 1], down[x + 2]
            least, most = min(*ring), max(*ring)
            hot = row[x + 1] > most + np.float32(HOT_RANGES) * (most - least) + floor
            new[x + 1] = np.float32(0.5) * (least + most) if hot else row[x + 1]
        for x in range(len(row)):
            new[x] = min(max(np.float32(DARK) + gain * (new[x] - low), np.float32(DARK / 2)), np.float32(1e3))
    return out


@finite_kernel
def _curvature(padded: np.ndarray) -> np.ndarray:
    out = np.empty((3, padded.shape[0] - 2, padded.shape[1] - 2), np.float32)
    zero, half = np.float32(0), np.float32(0.5)
    for y in range(out.shape[1]):
        up, row, down = padded[y], padded[y + 1], padded[y + 2]
        for x in range(out.shape[2]):
            yy = up[x + 1] + down[x + 1] - row[x + 1] - row[x + 1]
            xx = row[x] + row[x + 2] - row[x + 1] - row[x + 1]
            shear = half * (up[x] + down[x + 2] - up[x + 2] - down[x])
            gap = np.sqrt((yy - xx) * (yy - xx) + shear * shear)
            blob = max(-(yy + xx + gap), zero)
            out[0, y, x] = blob
            out[1, y, x] = max(gap - yy - xx, zero) - blob
            out[2, y, x] = max(yy + xx + gap, zero)
    return out


@finite_kernel
def _compress(features: np.ndarray, first: int, floor: float) -> None:
    for y in range(len(features)):
        rows = features[y, first:]
        for x in range(rows.shape[1]):
            rows[3, x] = rows[0, x] / (rows[0, x] + rows[1, x] + floor)
        for p in range(3):
            for x in range(rows.shape[1]):
                rows[p, x] = np.sqrt(max(rows[p, x], np.float32(0)) + np.float32(0.02) * floor)
