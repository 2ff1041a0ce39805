"""Climbing the likelihood: Richardson–Lucy steps with Nesterov's momentum on the square roots."""

import torch

from flimfuse.processing.b_sim.model import ImageModel


class Descent:
    """n of these steps go about as far as n² / 8 plain ones. ``expected`` is μ at ``unknowns``.

    The background stays as it is: left free, it sinks as specks of noise take its light.
    """

    def __init__(self, model: ImageModel, counts: torch.Tensor, start: torch.Tensor) -> None:
        self._model, self._counts = model, counts
        self._roots = self._last = start[: model.pixels].sqrt()
        self.unknowns, self.expected, self.steps = start.clone(), model.forward(start), 0

    def refresh(self) -> None:
        """Follow a change in the background or in the model."""
        self.expected = self._model.forward(self.unknowns)

    def advance(self, until: int) -> None:
        """Go on to step ``until``."""
        model, pixels = self._model, slice(self._model.pixels)
        while self.steps < until:
            gradient = model.adjoint(model.residuals(self.expected, self._counts))
            factor = gradient.div_(model.sensitivity)[pixels].add_(1)
            new = factor.clamp_(min=0.05).sqrt_().mul_(self._roots)
            ahead = torch.lerp(self._last, new, 1 + self.steps / (self.steps + 3))
            self._roots, self._last = torch.maximum(ahead, new * 0.5).clamp_(min=1e-6), new
            torch.square(self._roots, out=self.unknowns[pixels])
            self.expected = model.forward(self.unknowns)
            self.steps += 1
