"""What the misses on held-out samples say about a result's error."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.sisifus.compute import quantiles
from flimfuse.processing.sisifus.interpolation import held_out_interpolation
from flimfuse.processing.sisifus.lattice import Lattice
from flimfuse.processing.sisifus.result import Upsampled
from flimfuse.processing.sisifus.samples import Samples


@dataclass(frozen=True, eq=False)
class Misses:
    """How far the ``chosen`` samples lie from a prediction made without them, and their noise variances.

    Both are in standard units.
    """

    samples: Samples
    chosen: np.ndarray
    miss: np.ndarray
    noise: np.ndarray

    def local_mean(
        self, lattice: Lattice, values: np.ndarray, weight: np.ndarray, usual: float, pull: float
    ) -> np.ndarray:
        """The weighted mean of ``values`` at each node, drawn towards ``usual`` with weight ``pull``."""
        planes = lattice.spread(self.samples.points[self.chosen], np.stack([weight, weight * values]))
        total, summed = lattice.window(planes, 3.0)
        return (summed + pull * usual) / (total + pull)

    def result(self, lifetime: np.ndarray, std: np.ndarray) -> Upsampled:
        """The two images, masked to the sampled field, with the held-out errors in the samples' units."""
        samples = self.samples
        plain = samples.values[self.chosen] - held_out_interpolation(samples, self.chosen)
        weight = 1 / (self.noise + quantiles(self.noise, 0.5)[0])
        own, interpolated = (
            samples.units[1] * float(np.sqrt(np.average(miss**2, weights=weight)))
            for miss in (self.miss, plain)
        )
        return Upsampled(samples.layout.masked(lifetime), samples.layout.masked(std), own, interpolated)


def darkness_variance(precision: np.ndarray) -> np.ndarray:
    """A variance that rises to the samples' whole spread as the ``precision`` of those nearby vanishes.

    Held-out samples cannot vouch for places where there are none.
    """
    return 1 / (1 + precision) ** 2
