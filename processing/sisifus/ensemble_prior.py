"""The global prior of ``best``: small networks from the shapes around a pixel to its lifetime."""

from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from flimfuse.processing.runtime.torch_support import descend, each_on_one_thread, tensor

MEMBERS, WIDTH, BATCH = 8, 32, 128
_GROUPS = 2  # the members train side by side in this many groups, a thread each
_STEPS, _RATE = 300, 0.01  # for 1,000 samples; the steps grow with their root, up to fourfold
_GAINS = 0.7, 0.3, 1, 0.1, 0.1, 0  # of each layer's first weights and biases: the output starts nearly flat
_JITTER = 0.35  # noise on the standardised features, which keeps the networks smooth
_DECAY, _SPARSITY = 3, 1.5  # the priors on every weight, and on each feature's weights together


class EnsemblePrior:
    """Eight networks, each trained without one eighth of the samples. Their mean is the prior.

    ``features`` is (sample, feature), standardised, and ``weight`` is each sample's precision.
    ``held_out`` is each sample's prediction by the network that never saw it.
    """

    def __init__(self, features: torch.Tensor, y: np.ndarray, weight: np.ndarray, rng: Generator) -> None:
        fold = rng.permutation(len(y)) % MEMBERS
        shares = np.array([weight * ((fold != member) + 1e-9) for member in range(MEMBERS)], np.float64)
        jobs = zip(np.split(shares, _GROUPS), rng.spawn(_GROUPS), strict=True)
        labels = tensor(y, features.device)
        trained = each_on_one_thread(lambda job: _train(features, labels, *job), jobs)
        self._layers = [torch.cat(parts).detach() for parts in zip(*trained, strict=True)]
        self.held_out = self.members(features)[fold, np.arange(len(y))]

    def members(self, features: torch.Tensor) -> np.ndarray:
        """Each member's prediction for each row of ``features``."""
        parts = features.to(self._layers[0].device).expand(MEMBERS, -1, -1).split(1024, dim=1)
        return torch.cat(each_on_one_thread(partial(_forward, self._layers), parts), dim=1).cpu().numpy()


def _forward(layers: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """Each member's output for its own inputs: (member, row, feature) to (member, row)."""
    for weight, bias in zip(layers[:4:2], layers[1:4:2], strict=True):
        x = functional.silu(torch.baddbmm(bias, x, weight))
    return torch.baddbmm(layers[5], x, layers[4])[..., 0]


@torch.enable_grad()
def _train(
    features: torch.Tensor, values: torch.Tensor, shares: np.ndarray, rng: Generator
) -> list[torch.Tensor]:
    """One network for each row of ``shares``, which draws the samples in proportion to it.

    The weight decay is a prior, so it fades as the samples' total precision grows. Part of it acts on
    whole features, to switch off those that say nothing.
    """
    members, (count, inputs), device = len(shares), features.shape, features.device
    shapes = (inputs, WIDTH), (1, WIDTH), (WIDTH, WIDTH), (1, WIDTH), (WIDTH, 1), (1, 1)
    layers = [
        tensor(rng.normal(0, gain / np.sqrt(shape[0]), (members, *shape)), device).requires_grad_()
        for shape, gain in zip(shapes, _GAINS, strict=True)
    ]
    total, steps = float(shares.sum()), round(_STEPS * np.clip(np.sqrt(count / 1000), 1, 4))
    draws = np.stack([rng.choice(count, (steps, BATCH), p=row / row.sum()) for row in shares], axis=1)
    jitter = tensor(rng.normal(0, _JITTER, (16, members, BATCH, inputs)), device)

    def gradients(step: int) -> tuple[torch.Tensor, ...]:
        drawn = torch.from_numpy(draws[step]).to(device)
        loss = (_forward(layers, features[drawn] + jitter[step % len(jitter)]) - values[drawn]).square().sum()
        decay = _DECAY * sum(w.square().sum() for w in layers[::2]) + _SPARSITY * layers[0].norm(dim=2).sum()
        return torch.autograd.grad(loss / (2 * BATCH) + decay * members / total, layers)

    descend(layers, gradients, steps, _RATE, beta2=0.99)
    return layers
