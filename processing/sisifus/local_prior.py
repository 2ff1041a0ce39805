"""The local prior of ``live``: what nearby samples say that the global prior does not.

At several window widths, from the widest in, the weighted mean of the residual r = y − G corrects the
estimate so far. Two windows also fit a line of r against brightness, and measure how far G departs from
its own local mean. Each correction is a term of the retrieval. All are functions of window sums, so taking
a sample's own share out of the sums gives the terms exactly as they would have been without it.
"""

import numpy as np

from flimfuse.core.parallel import in_parallel
from flimfuse.processing.sisifus.compute import kernel, weighted_sum
from flimfuse.processing.sisifus.lattice import Lattice, read

WIDTHS = (4.0, 2.0, 1.0, 0.55)  # in sample spacings
_LINED = (1, 3)  # the windows that fit a line
USUAL_SHARES = np.array([1, 0, 0.8, 0, 0.5, 0, 0.3, 0, 0, 0, 0, 0])
"""The terms' weights before any evidence: a step and an edge for each width, two lines, two gains."""
_STEPS, _SLOPES, _GAINS = slice(0, 8), slice(8, 10), slice(10, 12)


class LocalPrior:
    """Window sums of the samples. ``stiffness`` is the precision that a window needs to count by half.

    ``residual``, ``brightness`` and ``prior`` (G) should each have a mean near zero.
    """

    def __init__(
        self,
        lattice: Lattice,
        points: np.ndarray,
        weight: np.ndarray,
        residual: np.ndarray,
        brightness: np.ndarray,
        prior: np.ndarray,
        stiffness: float,
    ) -> None:
        self._lattice, self._points, self._brightness = lattice, points, brightness
        self._stiffness = np.float32(stiffness)
        lit = weight * brightness
        self._own = np.stack(
            [weight, weight * residual, lit, lit * brightness, lit * residual, weight * prior]
        )
        planes = lattice.spread(points, self._own)
        self._sums = in_parallel(
            lambda level: lattice.window(planes if level in _LINED else planes[:2], WIDTHS[level]),
            range(len(WIDTHS)),
        )

    @property
    def precision(self) -> np.ndarray:
        """The summed weight of the samples within about two spacings of each node."""
        return self._sums[1][0]

    def held_out_terms(self, chosen: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Each term at the ``chosen`` samples, without their own say. ``prior`` is their held-out G."""
        at, own, lattice = self._points[chosen], self._own.take(chosen, axis=1), self._lattice
        steps, lines, _ = self._terms(
            [
                read(sums, at, lattice.cell) - own[: len(sums)] * lattice.own_share(at, width)
                for sums, width in zip(self._sums, WIDTHS, strict=True)
            ]
        )
        return np.vstack([steps, lines[0] * (self._brightness[chosen] - lines[1]), prior - lines[2]])

    def on_lattice(self, shares: np.ndarray) -> tuple[np.ndarray, float]:
        """The terms summed by ``shares``, as offset + slope·brightness + gain·G.

        Returns (offset, slope, the variance of the narrowest window's mean) at each node, and the gain.
        """
        steps, lines, variance = self._terms([sums.reshape(len(sums), -1) for sums in self._sums])
        offset = weighted_sum(shares[_STEPS], steps) - weighted_sum(shares[_GAINS], lines[2])
        offset -= weighted_sum(shares[_SLOPES], lines[0] * lines[1])
        nodes = np.stack([offset, weighted_sum(shares[_SLOPES], lines[0]), variance])
        return nodes.reshape(3, *self._lattice.shape), float(shares[_GAINS].sum())

    def _terms(self, sums: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = sums[0].shape[1]
        steps, lines = np.empty((len(WIDTHS), 2, places), np.float32), np.empty((3, 2, places), np.float32)
        mean = np.zeros(places, np.float32)
        for summed, (step, edge) in zip(sums, steps, strict=True):
            _refine(summed, self._stiffness, mean, step, edge)
        for n, level in enumerate(_LINED):
            _fit_line(sums[level], self._stiffness, *lines[:, n])
        return steps.reshape(-1, places), lines, 1 / (sums[-1][0] + self._stiffness)


@kernel
def _refine(sums: np.ndarray, stiffness: float, mean: np.ndarray, step: np.ndarray, edge: np.ndarray) -> None:
    """Move ``mean`` a ``step`` towards this window's. ``edge`` is the part that stands out of the noise."""
    for i in range(len(mean)):
        weight = max(sums[0, i], np.float32(0))
        move = (sums[1, i] - weight * mean[i]) / (weight + stiffness)
        score = move * move * (weight + stiffness)
        step[i], edge[i] = move, move * score / (score + np.float32(3))
        mean[i] += move


@kernel
def _fit_line(
    sums: np.ndarray, stiffness: float, slope: np.ndarray, brightness: np.ndarray, prior: np.ndarray
) -> None:
    """The ridge slope of the residual against brightness, and the window's means of brightness and G."""
    for i in range(len(slope)):
        weight = max(sums[0, i], np.float32(0)) + np.float32(0.02) * stiffness
        mean = sums[2, i] / weight
        scatter = max(sums[3, i] - mean * sums[2, i], np.float32(0))
        slope[i] = (sums[4, i] - mean * sums[1, i]) / (scatter + np.float32(0.05) * weight + stiffness)
        brightness[i], prior[i] = mean, sums[5, i] / weight
