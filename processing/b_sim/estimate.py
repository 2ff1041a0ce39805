"""The fast estimate: each part of the image stops where it would predict fresh frames best."""

from dataclasses import dataclass
from operator import methodcaller

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from flimfuse.core.progress import Progress
from flimfuse.processing.b_sim.descent import Descent
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.runtime.torch_support import each_on_one_thread, tensor

_STOPS = (1, 2, 4, 6, 9, 13, 18, 24, 32, 42, 54, 70, 90, 115, 150, 200)
_NUDGE = 0.25  # of the noise
_REGION = 4.0  # σ of the window in which the risk is summed, in periods of the cut-off
_AREA = 2 * np.pi * _REGION**2
_SETTLED = 0.03  # the newest stop's share of the image


@dataclass(frozen=True, eq=False)
class Estimate:
    """The model's ``unknowns``, and μ after the last of the ``steps``.

    ``excess`` is the (y, x) factor by which the residuals' variance exceeds the noise's, and is at least 1.
    """

    unknowns: torch.Tensor
    expected: torch.Tensor
    excess: torch.Tensor
    steps: int


def fast_estimate(model: ImageModel, start: torch.Tensor, seed: int, progress: Progress) -> Estimate:
    """An average of the descent's stops, weighted by exp(−risk / 4) around each pixel.

    The risk is Mallows' χ² + 2 × degrees of freedom, which are measured by how far a second descent follows
    noise that is added to its frames. Where no still specimen fits, as in a moving cell, χ² counts for less.
    """
    device = start.device
    variance = model.brightness * tensor(model.widefield(1.0), device) + model.read
    noise = variance.mul_(model.noise_ratio).sqrt_()
    signs = tensor(np.random.default_rng(seed).integers(0, 2, noise.shape, np.int8) * 2 - 1, device)
    fit, twin = (Descent(model, y, start) for y in (model.counts, model.counts + _NUDGE * signs * noise))
    mixed, say = start.clone(), _say(model, start)
    still = model.brightness.mean((1, 2, 3), keepdim=True) / model.brightness  # undoes the specimen's changes
    misfit = freedom = torch.zeros(model.field[1:], device=device)
    earlier = torch.full_like(misfit, -torch.inf)  # the logarithm of earlier stops' weight over the newest's
    for done, stop in enumerate(_STOPS):
        progress("Reconstructing", done / len(_STOPS))
        each_on_one_thread(methodcaller("advance", stop), (fit, twin))
        left, before = (model.counts - fit.expected).div_(noise), (misfit, freedom)
        excess = _excess((model.counts - still * fit.expected).div_(noise), model.period)
        misfit = _around(left.square_().sub_(1).sum((0, 1)) * say, model.period)
        followed = (twin.expected - fit.expected).div_(noise).mul_(signs)
        freedom = _around(followed.sum((0, 1)) * say, model.period)
        earlier = earlier + ((misfit - before[0]) / excess + 2 * (freedom - before[1]) / _NUDGE) / 4
        share, earlier = torch.sigmoid(-earlier), functional.softplus(earlier)
        model.specimen(mixed).lerp_(model.specimen(fit.unknowns), _past_edges(share, model.imaging.grid))
        power = model.inside(mixed).square().sum((0, 1))
        if stop > 10 and (power * share).sum() < _SETTLED * power.sum():
            break
    return Estimate(mixed, fit.expected, excess, fit.steps)


def _say(model: ImageModel, start: torch.Tensor) -> torch.Tensor:
    """Each (y, x) pixel's weight in the risk. Empty ones beside the specimen would outvote it."""
    light = tensor(model.widefield(model.period / 2), start.device)
    own = (light - model.background(start)).clamp_(min=0).sum(0) + 0.05 * (light + model.read).sqrt().sum(0)
    return (own * _around(own, model.period) / _around(own**2, model.period)).clamp_(max=1)


def _around(values: torch.Tensor, period: float) -> torch.Tensor:
    """Sums of a (y, x) image in a smooth window of height 1."""
    total = values.cpu().numpy()
    for _ in range(3):
        total = ndimage.uniform_filter(total, 2 * int(_REGION * period) + 1)
    return tensor(total * _AREA * period**2, values.device)


def _excess(left: torch.Tensor, period: float) -> torch.Tensor:
    """The variance of normalised residuals at the scale of the PSF, where a misfit shows."""
    size = max(2, round(period))
    power = functional.avg_pool2d(left, size, 1).square_().mean((0, 1)) * size**2
    power = functional.pad(power[None], ((size - 1) // 2, size // 2) * 2, "replicate")[0]
    return (_around(power, period) / (_AREA * period**2)).clamp_(min=1)


def _past_edges(image: torch.Tensor, grid: tuple[int, ...]) -> torch.Tensor:
    """A (y, x) image continued into the periodic grid's margin from the nearer edge."""
    for axis, (inner, outer) in enumerate(zip(image.shape, grid[1:], strict=True)):
        at = torch.arange(outer, device=image.device)
        image = image.index_select(axis, torch.where(at < (inner + outer) // 2, at.clamp(max=inner - 1), 0))
    return image
