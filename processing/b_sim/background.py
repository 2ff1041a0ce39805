"""Estimating the background: the smooth light that the patterns do not modulate."""

import numpy as np
import torch
from scipy import ndimage

from flimfuse.processing.b_sim.descent import Descent
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.runtime.torch_support import tensor

_PILOT_STOPS = (9, 12, 15, 18)
_REACH = 10  # of the lower envelope, in periods of the cut-off
_DOUBT = 2.5  # standard errors


def starting_point(model: ImageModel, background: float | None) -> tuple[torch.Tensor, torch.Tensor]:
    """An even specimen over the ``background``, and the standard error of ρ that it leaves, as (z, y, x).

    Unless given, it starts as the widefield image's lower envelope. A short fit takes the specimen's own glow
    out of it, and then the fringes that are left in the residuals show how much of it is specimen after all.
    """
    unit = torch.zeros_like(model.sensitivity)
    unit[: model.pixels] = 1
    even, light = model.forward(unit), float(model.counts.mean())

    def over(nodes: torch.Tensor | float) -> torch.Tensor:
        start = unit.clone()
        start[model.pixels :] = nodes
        start[: model.pixels] = max(light - float(model.background(start).mean()), 0.02 * light) / even.mean()
        return start

    if background is not None:
        return over(background), torch.zeros_like(even[0])
    smooth = model.widefield(model.period)
    envelope = ndimage.minimum_filter(smooth, int(_REACH * model.period), axes=(1, 2))
    dark = tensor((smooth < 1.5 * envelope + 0.5) + 1e-3, unit.device)
    most = model.at_nodes(tensor(envelope, unit.device)) / model.at_nodes(torch.ones_like(dark))
    pilot = Descent(model, model.counts, over(most.ravel()))
    for stop in _PILOT_STOPS:
        pilot.advance(stop)
        left = model.at_nodes(dark * (model.counts - pilot.expected).mean(0)) / model.at_nodes(dark)
        most = (most + left.clamp(max=0)).clamp_(min=1e-6)
        pilot.unknowns[model.pixels :] = most.ravel()
        pilot.refresh()
    ripple = even / even.mean(0) - model.brightness
    dim = tensor(1 / (1 + (smooth / (3 * envelope + 0.5)) ** 4), unit.device)  # the fit errs in bright light
    weighted = dim * ripple / (pilot.expected.clamp(min=0) + model.read) / model.noise_ratio
    information, fringed = (
        model.at_nodes((frames * weighted).sum(0)).cpu().numpy().astype(float) + 1e-12
        for frames in (ripple, model.counts - pilot.expected)
    )
    modulated, error = _modulated(fringed, information, most.cpu().numpy(), float(dark.mean()))
    doubt = model.background(over(most.ravel())) * min(error, 0.5) / even.mean(0)
    return over((most - tensor(modulated, unit.device)).clamp(min=0).ravel()), doubt


def _modulated(
    fringed: np.ndarray, information: np.ndarray, most: np.ndarray, floor: float
) -> tuple[np.ndarray, float]:
    """The noisy ``fringed / information`` at each node, and its error as a share of ``most``.

    It is none or all of ``most`` where it can be: none the more readily, the more of the field is ``floor``.
    """
    share, error = np.array([fringed.sum(), np.sqrt(information.sum())]) / np.sum(information * most)
    none = min(share, 1) < _DOUBT * error * min(2 * floor, 1) + 0.03
    specimen = most * (0 if none else 1 if share > 1 - _DOUBT * error else share)
    for sigma in (4, 2, 1, 0):  # in nodes; a finer estimate overrules a coarser one
        near, known = (
            ndimage.gaussian_filter(values, sigma, mode="constant", axes=(1, 2))
            for values in (fringed - specimen * information, information)
        )
        allowed = _DOUBT * np.sqrt(known / (1 + 4 * np.pi * sigma**2)) + 0.2 * most * known
        specimen = specimen + np.where(np.abs(near) > allowed, near / known, 0)
    return specimen.clip(0, most), error
