"""Kinetic Langevin dynamics, by the BAOAB scheme (Leimkuhler and Matthews, 2013)."""

from collections.abc import Callable

import torch

_STEP = 1.2  # in radians of the fastest oscillation; 2 is the limit of stability
_HARDEST_KICK = 6.0


class Chain:
    """Samples u ≥ 0 from N(``centre``, ``variance``) times a likelihood.

    ``pull`` is the log-likelihood's gradient, and ``stiffness`` bounds its curvature at each element.
    There is no accept step, which at a million unknowns would need far shorter steps: the scheme is exact
    for Gaussians, and close otherwise.
    """

    def __init__(
        self,
        pull: Callable[[torch.Tensor], torch.Tensor],
        centre: torch.Tensor,
        variance: torch.Tensor,
        stiffness: torch.Tensor,
        seed: int,
    ) -> None:
        self._pull, self._centre, self._precision = pull, centre, 1 / variance
        self._random = torch.Generator(centre.device).manual_seed(seed)
        self._step = _STEP * (stiffness + self._precision).rsqrt()
        self._friction = self._step * self._precision.sqrt()  # damps what only the prior holds, in one swing
        self._noise, self._velocity = torch.empty_like(centre), torch.zeros_like(centre)
        self.position = (centre + variance.sqrt() * self._noise.normal_(generator=self._random)).abs_()

    def advance(self, steps: int, drag: float = 0.0) -> None:
        """Take ``steps``. More ``drag`` sheds the energy of a start that is far from the data."""
        kept = torch.exp(-self._friction - drag)
        fresh = (1 - kept**2).sqrt()
        for _ in range(steps):
            force = self._pull(self.position).addcmul_(self._centre - self.position, self._precision)
            self._velocity += force.mul_(self._step).clamp_(-_HARDEST_KICK, _HARDEST_KICK)
            self.position.addcmul_(self._step, self._velocity, value=0.5)
            self._velocity.mul_(kept).addcmul_(fresh, self._noise.normal_(generator=self._random))
            self.position.addcmul_(self._step, self._velocity, value=0.5)
            self._velocity *= self.position.sign()
            self.position.abs_()
