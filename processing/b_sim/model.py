"""The image model that the fast estimate and the sampler share."""

import numpy as np
import torch
from scipy import ndimage

from flimfuse.processing.b_sim.imaging import Imaging
from flimfuse.processing.b_sim.photons import Photons
from flimfuse.processing.runtime.torch_support import tensor

_NODE_SPACING = 10  # of the background, in periods of the cut-off


class ImageModel:
    """μ_l = a_l (bin(h * (I_l ρ)) + b), with b linear between coarse nodes, and a the ``brightness``.

    The unknowns are one vector: ρ, then the nodes. Poisson photons with Gaussian read noise of variance c
    are treated as y + c ~ Poisson(μ + c), which has their mean and variance.
    """

    def __init__(
        self, imaging: Imaging, photons: Photons, brightness: np.ndarray, cutoff: float, device: torch.device
    ) -> None:
        self.imaging, self.noise_ratio, self.period = imaging, photons.noise_ratio, 1 / (2 * cutoff)
        self.counts, self.read = tensor(photons.counts, device), tensor(photons.read, device)
        self.brightness = tensor(brightness, device)
        self.field = photons.counts.shape[1:]
        self._rows, self._columns = (tensor(_tents(n, self.period), device) for n in self.field[1:])
        self.pixels = 4 * int(np.prod(imaging.grid))
        sensitivity = self.adjoint(torch.ones_like(self.counts))
        self.sensitivity = sensitivity.clamp_(min=1e-3 * float(sensitivity[: self.pixels].max()))

    def specimen(self, unknowns: torch.Tensor) -> torch.Tensor:
        """A view of ρ as (4, z, y, x), with its margin."""
        return unknowns[: self.pixels].view(4, *self.imaging.grid)

    def inside(self, unknowns: torch.Tensor) -> torch.Tensor:
        """A view of ρ within the frames."""
        planes, height, width = self.field
        return self.specimen(unknowns)[:, :planes, :height, :width]

    def background(self, unknowns: torch.Tensor) -> torch.Tensor:
        """b as (z, y, x) on the camera's pixels."""
        nodes = unknowns[self.pixels :].view(self.field[0], self._rows.shape[1], -1)
        return self._rows @ nodes @ self._columns.T

    def at_nodes(self, image: torch.Tensor) -> torch.Tensor:
        """The adjoint of ``background``: each node's weighted sum of a (z, y, x) image."""
        return self._rows.T @ image @ self._columns

    def forward(self, unknowns: torch.Tensor) -> torch.Tensor:
        """μ, as (frame, z, y, x)."""
        light = self.imaging.forward(self.specimen(unknowns))
        return light.add_(self.background(unknowns)).mul_(self.brightness)

    def adjoint(self, frames: torch.Tensor) -> torch.Tensor:
        """The adjoint of ``forward``. It overwrites ``frames``."""
        frames.mul_(self.brightness)
        return torch.cat([self.imaging.adjoint(frames).ravel(), self.at_nodes(frames.sum(0)).ravel()])

    def residuals(self, expected: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        """(y − μ) / (μ + c), where μ is ``expected``. Its adjoint is the log-likelihood's gradient."""
        return (counts - expected).div_(expected.clamp(min=0).add_(self.read))

    def widefield(self, sigma: float) -> np.ndarray:
        """The mean frame as (z, y, x), smoothed over ``sigma`` pixels."""
        return ndimage.gaussian_filter(self.counts.mean(0).cpu().numpy(), sigma, axes=(1, 2)).clip(0)


def _tents(length: int, period: float) -> np.ndarray:
    """The (pixel, node) matrix of linear interpolation."""
    gaps = max(1, round(length / (_NODE_SPACING * period)))
    return np.maximum(1 - np.abs(np.linspace(0, gaps, length)[:, None] - np.arange(gaps + 1)), 0)
