"""The prior, which is set from the frames themselves (empirical Bayes).

√ρ is normal at each pixel, about a blurred copy of the fast estimate. Its variance follows the power of the
detail that the blur removes, so it is wide on lines and points and narrow on even ground. A flat prior would
put a floor under dark pixels, and give intervals that hardly narrow with more light.
"""

import numpy as np
import torch
from scipy import ndimage

from flimfuse.processing.b_sim.grid import merged, split
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.runtime.torch_support import tensor

_BLUR, _POOLING = 0.125, 0.2  # σ, in periods of the cut-off
_AXIAL_BLUR = 0.7  # σ, in planes
_DETAIL = 3.0  # the fast estimate shows only part of the detail's power
_UNSEEN = 0.08  # of √ρ, for detail that it does not show at all
_DIM = 400  # photons from a square half a period wide; with more, the fast estimate misses less
_LEAST_PHOTONS = 0.1  # that a dark pixel may give, in all the frames together


def root_prior(model: ImageModel, unknowns: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The centre and variance of √ρ, in the order of the model's ``unknowns``."""
    roots = np.sqrt(merged(model.specimen(unknowns).cpu().numpy()))

    def blurred(image: np.ndarray, periods: float) -> np.ndarray:
        sigma = 2 * periods * model.period
        return ndimage.gaussian_filter(image, (_AXIAL_BLUR, sigma, sigma), mode="wrap")

    centre = blurred(roots, _BLUR)
    variance = _DETAIL * blurred((roots - centre) ** 2, _POOLING) + (_UNSEEN * centre) ** 2
    sensitivity = float(model.specimen(model.sensitivity).max())
    photons = blurred(roots**2, 0.5) * sensitivity * model.period**2 / model.noise_ratio
    variance *= np.clip(_DIM / (photons + 1), 0.02, 1.5) ** (1 / 3)
    variance += _LEAST_PHOTONS / sensitivity
    return tensor(split(centre).ravel(), unknowns.device), tensor(split(variance).ravel(), unknowns.device)
