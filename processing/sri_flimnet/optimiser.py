"""The optimiser that trains both networks."""

from collections.abc import Iterable

import torch

from flimfuse.core.errors import FlimfuseError

_MOMENTUM = 0.9


class Optimiser:
    """Muon (Jordan et al., 2024) for the weights between hidden layers, and Adam for the rest.

    The layers' ``parameters`` come in order, from the input's to the output's. Both rates fall to zero over
    ``steps``.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], rate: float, steps: int) -> None:
        parameters = list(parameters)
        self._hidden = [weight for weight in parameters[2:-2] if weight.ndim > 1]
        self._others = [other for other in parameters if not any(other is weight for weight in self._hidden)]
        self._momenta = [torch.zeros_like(weight) for weight in self._hidden]
        self._adam = torch.optim.Adam(self._others, rate / 5, betas=(_MOMENTUM, 0.99))
        self._cosine = torch.optim.lr_scheduler.CosineAnnealingLR(self._adam, steps)
        self._rate, self._steps, self._taken = rate, steps, 0

    def step(self, loss: torch.Tensor) -> None:
        """Move the parameters, in place, to lower ``loss``."""
        if not loss.isfinite():
            raise FlimfuseError(
                f"The training diverged at step {self._taken + 1}, with a rate of {self._rate:g}."
            )
        gradients = torch.autograd.grad(loss, self._hidden + self._others)
        for other, gradient in zip(self._others, gradients[len(self._hidden) :], strict=True):
            other.grad = gradient
        self._adam.step()
        self._cosine.step()
        rate = self._rate * min((self._taken + 1) / 20, 1 - self._taken / self._steps)
        self._taken += 1
        with torch.no_grad():
            for weight, momentum, gradient in zip(self._hidden, self._momenta, gradients, strict=False):
                ahead = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
                weight.mul_(1 - 0.03 * rate).sub_(
                    _orthogonal(ahead.flatten(1)).view(weight.shape), alpha=rate
                )


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """``matrix`` with its singular values brought near 1, by Newton-Schulz steps."""
    matrix = matrix / (matrix.norm() + 1e-20)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
