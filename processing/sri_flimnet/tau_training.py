"""Training τ-Net on simulated decays."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from flimfuse.core.decay import USUAL_LIFETIMES_NS, amplitude_lifetime
from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import without_torch_threads
from flimfuse.processing.sri_flimnet.optimiser import Optimiser
from flimfuse.processing.sri_flimnet.tau_setup import PHOTONS, TauSetup, network_inputs

_BATCH, _RATE = 512, 0.02
_HIDDEN = (64, 64, 64)
_COMPONENTS = 4
_USUAL_SHARE = 0.85
_NEAR = 0.6  # the width of the loss, in standard errors


def train_tau_net(setup: TauSetup, steps: int, progress: Progress) -> dict[str, np.ndarray]:
    """The ``weight`` (input, output) and ``bias`` of each layer, numbered from 0.

    The outputs are the likeliest log lifetime, and the log of its rms error. It runs on one thread of the
    CPU with a fixed seed, so the same setup gives the same network.
    """
    rng, shares = np.random.default_rng(0), setup.shares(setup.lifetimes_ns)
    sizes = [_examples(setup, shares, rng)[0].shape[1], *_HIDDEN, 2]
    parameters = [
        torch.tensor(values, dtype=torch.float32, requires_grad=True)
        for before, after in pairwise(sizes)
        for values in (rng.normal(0, before**-0.5, (after, before)), np.zeros(after))
    ]
    offsets = torch.tensor([np.log(setup.span_ns / 5), -2], dtype=torch.float32)
    optimiser = Optimiser(parameters, _RATE, steps)
    with without_torch_threads(), torch.enable_grad():
        for step in range(steps):
            progress("Training τ-Net for this instrument, once", step / steps)
            layer, truth = map(torch.from_numpy, _examples(setup, shares, rng))
            for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
                layer = functional.linear(layer, weight, bias).relu()
            value, log_error = functional.linear(layer, parameters[-2], parameters[-1] + offsets).T
            # Each miss counts against what can be expected of it, so bright decays are learnt as well as dim.
            miss, scale = value - truth, (-log_error.clamp(-9, 3)).exp()
            spread = functional.huber_loss(miss.detach() * scale, torch.zeros_like(miss), delta=4.0)
            cauchy = (miss * scale.detach() / _NEAR).square().log1p() / scale.detach().sqrt()
            optimiser.step(cauchy.mean() + 0.2 * (spread - scale.log().mean()))
    arrays = [parameter.detach().numpy() for parameter in parameters]
    arrays[-1] += offsets.numpy()
    return {f"{('weight', 'bias')[n % 2]}{n // 2}": array.T.copy() for n, array in enumerate(arrays)}


def _examples(setup: TauSetup, shares: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A batch of inputs, and their true log lifetimes.

    Most have the paper's lifetimes, scaled if the window does not suit those. The rest cover all that the
    window can show.
    """
    grid, shape = setup.lifetimes_ns, (_COMPONENTS, _BATCH)
    first, last = np.log(grid[[0, -1]])
    scale = np.clip(1, setup.span_ns / 60, setup.span_ns / 6)
    usual = np.log(scale * rng.uniform(*USUAL_LIFETIMES_NS, shape))
    others = rng.uniform(first, last, _BATCH) + rng.random(_BATCH) * rng.uniform(-1.1, 1.1, shape)
    logs = np.where(rng.random(_BATCH) < _USUAL_SHARE, usual, others)
    rows = np.rint(np.clip((logs - first) / (last - first), 0, 1) * (len(grid) - 1)).astype(int)
    present = np.arange(_COMPONENTS)[:, None] <= rng.integers(_COMPONENTS, size=_BATCH)
    light = (1 - rng.random(shape)) * present * grid[rows]
    decays = np.einsum("cp,cpk->pk", light, shares[rows])

    low, high = np.where(rng.random((_BATCH, 1)) < 0.5, np.log([80, 10_000]), np.log(PHOTONS)).T
    photons = np.exp(rng.uniform(low, high))
    background = photons * 10 ** rng.uniform(-3, 1, _BATCH) * (rng.random(_BATCH) < 0.4)
    steady = background[:, None] * np.diff(setup.edges_ns) / np.ptp(setup.edges_ns)
    signal = rng.poisson(decays * (photons / decays.sum(axis=1))[:, None] + steady) - steady
    inputs = network_inputs(signal @ setup.moments, signal.sum(axis=1), background)
    return inputs, np.log(amplitude_lifetime(light, grid[rows]), dtype=np.float32)
