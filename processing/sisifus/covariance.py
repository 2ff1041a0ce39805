"""How alike the lifetimes at two places are expected to be, learnt from the samples.

The lifetime is a Gaussian process. Its mean is a multiple of the global prior, and its covariance is the
sum of three parts, any of which the samples may switch off:

- drift, a smooth function of position alone;
- regions, which fall off with distance and with every difference in the guide;
- the local prior, a linear function of the guide's features whose slopes vary slowly with position.
"""

from typing import NamedTuple

import numpy as np
import torch

from flimfuse.processing.runtime.torch_support import tensor
from flimfuse.processing.sisifus.guide import PULLS

FIRST_FEATURE = 2 + 2 * PULLS
"""A place is a row: its (y, x), the guide's pulls (y, x), the guide's features, then the global prior."""


class Embedded(NamedTuple):
    """Places as the covariance sees them. Each field is (place, ...)."""

    position: torch.Tensor
    region: torch.Tensor
    region_size: torch.Tensor
    slopes: torch.Tensor
    mean: torch.Tensor


class Covariance:
    """The process's parameters, each under a broad Gaussian prior around its starting value.

    ``spread`` is the standard deviation that the global prior leaves unexplained, and ``level`` is the
    samples' mean.
    """

    def __init__(self, features: int, spread: float, level: float, device: torch.device) -> None:
        size = np.log(spread / np.sqrt(2))
        priors = {
            "log_size": (size + np.array([0.5, 0, -0.3]), 2.0),  # of drift, regions and the local prior
            "log_length": (np.log([4, 3, 6]), 1.0),  # of the same, in spacings
            "log_contrast": ([-3] * features + [-1], 1.5),  # how each feature, and G, parts regions
            "log_slope": ([-3] * features + [-1], 1.5),  # and its part in the local prior
            "pull": ([0.1] * PULLS, 0.5),  # how far places move towards the middle of their cell
            "size_trend": ([0] * (features + 1), 0.2),  # how the regions' variance grows with each feature
            "mean": ([level, 0.7], 2.0),  # a level, and the multiple of G
            "noise_scale": (0, 1.5),  # the stated noise variance may be off by a factor of about 1.5
            "log_jitter": (size - 1.5, 1.5),  # detail that is finer than the samples
        }
        self._priors = [(tensor(np.array(start), device), width) for start, width in priors.values()]
        self.parameters = [start.clone().requires_grad_() for start, _ in self._priors]
        self._p = dict(zip(priors, self.parameters, strict=True))

    def penalty(self) -> torch.Tensor:
        """Minus the log prior of the parameters. It also favours drift, and leaning on few features."""
        total = 4 * (self._p["log_contrast"].exp().sum() + self._p["log_slope"].exp().sum())
        total = total + (self._p["log_size"] - self._priors[0][0])[1:].exp().sum()
        for value, (start, width) in zip(self.parameters, self._priors, strict=True):
            total = total + ((value - start) / width).square().sum() / 2
        return total

    def places(self, described: torch.Tensor, origin: torch.Tensor) -> Embedded:
        """Described places, with positions counted from a nearby ``origin`` to keep their precision."""
        p, size = self._p, self._p["log_size"].exp()
        position, features = described[..., :2] - origin, described[..., FIRST_FEATURE:]
        pulls = described[..., 2:FIRST_FEATURE].unflatten(-1, (-1, 2))
        pulled = (position + (pulls * p["pull"][:, None]).sum(-2)) * (-p["log_length"][1]).exp()
        return Embedded(
            position,
            torch.cat([pulled, features * p["log_contrast"].exp()], dim=-1),
            size[1] * torch.tanh(0.1 * features @ p["size_trend"]).mul(2).exp(),
            features * (size[2] * p["log_slope"].exp()),
            p["mean"][0] + p["mean"][1] * features[..., -1],
        )

    def between(self, a: Embedded, b: Embedded) -> torch.Tensor:
        """The covariance of each place in ``a`` with each in ``b``."""
        fall = -0.5 * (-2 * self._p["log_length"]).exp()
        apart = _squared_distances(a.position, b.position)
        drift = (2 * self._p["log_size"][0] + apart * fall[0]).clamp_min(-30).exp()
        regions = (-(_squared_distances(a.region, b.region) + 1e-4).sqrt()).clamp_min(-30).exp()
        local = (a.slopes @ b.slopes.mT) * (apart * fall[2]).clamp_min(-30).exp()
        return drift + regions * a.region_size[..., None] * b.region_size[..., None, :] + local

    def variance(self, a: Embedded) -> torch.Tensor:
        """Each place's covariance with itself."""
        return (2 * self._p["log_size"][0]).exp() + a.region_size**2 + a.slopes.square().sum(-1)

    def noise(self, stated: torch.Tensor) -> torch.Tensor:
        """The samples' noise variance: a multiple of the ``stated`` one, and a part common to all."""
        return stated * (0.3 * self._p["noise_scale"]).exp() + (2 * self._p["log_jitter"]).exp()


def _squared_distances(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """One matrix product gives |a|² + |b|² − 2a·b."""
    left, right = a.square().sum(-1, keepdim=True), b.square().sum(-1, keepdim=True)
    return (
        torch.cat([-2 * a, left, torch.ones_like(left)], -1)
        @ torch.cat([b, torch.ones_like(right), right], -1).mT
    ).clamp_min(0)
