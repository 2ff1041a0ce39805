"""Cutting patches, and describing the blurred ones by a few numbers.

Each patch is first turned or mirrored so that its centre of light lies in one fixed octant. One example
then stands for all eight of its orientations.
"""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.kernels import finite_kernel

_MEAN_KEPT = 0.5  # the background is known only roughly, so a patch's level and slope count for less
_COMPONENTS_PER_BLUR2 = 66


@dataclass(frozen=True, eq=False)
class Squares:
    """Oriented squares in a flat image: twice the index of each centre, and (n, 2) steps down and across."""

    centres: np.ndarray
    steps: np.ndarray

    def __getitem__(self, chosen: np.ndarray | slice) -> "Squares":
        return Squares(self.centres[chosen], self.steps[chosen])

    def cut(self, image: np.ndarray, side: int) -> np.ndarray:
        """The squares as rows of ``side``² values."""
        out = np.empty((self.centres.size, side, side), np.float32)
        _cut(image.ravel(), self.centres.ravel(), self.steps.reshape(-1, 2), out)
        return out.reshape(*self.centres.shape, side * side)


@dataclass(frozen=True, eq=False)
class PatchWindow:
    """Gaussian ``weights`` over a square of pixels, and their ``projection`` to a descriptor."""

    weights: np.ndarray
    projection: np.ndarray

    @property
    def reach(self) -> int:
        return len(self.weights) // 2

    @property
    def noise_gains(self) -> tuple[float, float]:
        """For white noise of variance 1: a descriptor's squared length, and a typical term's variance."""
        total = float((self.projection**2).sum())
        return total, float(((self.projection.T @ self.projection) ** 2).sum()) / total

    def describe(self, image: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors around flat indices of ``image``, and the 2×2 matrices that turned them."""
        side, steps = len(self.weights), np.array([image.shape[-1], 1])
        upright = Squares(2 * index, np.tile(steps, (len(index), 1))).cut(image, side)
        offsets = np.indices(self.weights.shape, np.float32) - self.reach
        moments = upright @ (offsets * self.weights**2).reshape(2, -1).T
        turns = np.where(moments < 0, -1, 1)[:, None] * np.eye(2, dtype=int)
        turns = np.where((abs(moments[:, 0]) < abs(moments[:, 1]))[:, None, None], turns[:, ::-1], turns)
        return Squares(2 * index, turns @ steps).cut(image, side) @ self.projection, turns


def fitted_window(blurred: np.ndarray, *, blur_px: float, extent: float) -> PatchWindow:
    """A window whose σ is ``extent`` blurs, with the principal components of the examples seen through it."""
    sigma = extent * blur_px
    reach = min(max(2, round((0.65 + 1.35 * extent) * blur_px)), (blurred.shape[-1] - 3) // 2)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    weights = np.exp(-(y**2 + x**2) / (4 * sigma**2)).astype(np.float32)
    plane = np.linalg.qr(np.column_stack([(weights * term).ravel() for term in (1, y, x)]))[0]
    weighing = weights.reshape(-1, 1) * (np.eye(y.size) - (1 - _MEAN_KEPT) * plane @ plane.T)
    whole = PatchWindow(weights, weighing.astype(np.float32))
    index = inner_pixels(blurred.shape, reach)
    sample = whole.describe(blurred, index[:: len(index) // 8000 + 1])[0]
    sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-20
    components = np.linalg.eigh(sample.T @ sample)[1][:, -round(min(_COMPONENTS_PER_BLUR2 * extent**2, 44)) :]
    return PatchWindow(weights, whole.projection @ components)


def inner_pixels(shape: tuple[int, ...], margin: int) -> np.ndarray:
    """The flat indices of the pixels that lie ``margin`` or more from the edges of their image."""
    return np.arange(np.prod(shape)).reshape(shape)[..., margin:-margin, margin:-margin].ravel()


@finite_kernel
def _cut(image: np.ndarray, centres: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    side = out.shape[1]
    for n in range(len(out)):
        down, across = steps[n, 0], steps[n, 1]
        corner = (centres[n] - (side - 1) * (down + across)) // 2
        for y in range(side):
            for x in range(side):
                out[n, y, x] = image[np.uint64(corner + y * down + x * across)]
