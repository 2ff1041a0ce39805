"""Refining estimated phases with the whole image model, which a small or sparse field needs."""

import numpy as np
import torch

from flimfuse.processing.b_sim.descent import Descent
from flimfuse.processing.b_sim.fringes import Fringes
from flimfuse.processing.b_sim.imaging import UnderFringes
from flimfuse.processing.b_sim.model import ImageModel

_STOPS = range(6, 31, 3)
_OVERSHOOT = 1.5  # the specimen has taken up part of each error
_SETTLED = np.radians(1.5)
_UNEVEN = np.radians(8)  # rms; a living specimen's motion can look like less


def polished(model: ImageModel, fringes: Fringes, start: torch.Tensor, phases: int) -> Fringes:
    """The fringes after Gauss–Newton steps in each frame's phase, between steps in ρ. The model keeps them.

    An angle's ``phases`` move together unless they clearly part.
    """
    imaging, fit, orders = model.imaging, Descent(model, model.counts, start), 1 + fringes.doubled
    assert isinstance(imaging, UnderFringes)

    def use(factors: np.ndarray) -> Fringes:
        imaging.use(changed := Fringes(fringes.carriers, fringes.weights * factors))
        return changed

    turns = np.zeros((len(fringes.weights), 1))
    for stop in _STOPS:
        fit.advance(stop)
        use(np.exp(1j * turns * orders) * (1 + 1j * orders))
        slope = model.forward(fit.unknowns).sub_(fit.expected)
        pull, firmness = (
            (slope * model.residuals(fit.expected, frames)).sum((1, 2, 3)).cpu().numpy()
            for frames in (model.counts, fit.expected + slope)
        )
        step = np.clip(_OVERSHOOT * pull / (firmness + 100 * model.noise_ratio), -0.3, 0.3)
        turns += step[:, None]
        if np.abs(step).max() < _SETTLED:
            break
        use(np.exp(1j * turns * orders))
        fit.refresh()
    angles = turns.reshape(-1, phases)
    kept = np.where(angles.std(axis=1, keepdims=True) > _UNEVEN, angles, angles.mean(axis=1, keepdims=True))
    return use(np.exp(1j * kept.reshape(-1, 1) * orders))
