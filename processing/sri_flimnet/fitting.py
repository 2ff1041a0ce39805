"""SRI-Net's training loop and its loss."""

from collections.abc import Sequence

import numpy as np
import torch

from flimfuse.core.options.training import Design, Training
from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import tensor
from flimfuse.processing.sri_flimnet.examples import example
from flimfuse.processing.sri_flimnet.network import LOG_ERROR, LOG_PHOTONS, VALUE, SriNet
from flimfuse.processing.sri_flimnet.optimiser import Optimiser

_COVERAGE, _ERRORS_WIDE = 0.95, 1.96


def new_network(design: Design, start: SriNet | None, seed: int) -> SriNet:
    """A network that interpolates, or one that has the weights of ``start``, as far as its factor allows."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = SriNet(design)
    weights = network.state_dict()
    for name in ("head.weight", "head.bias"):
        weights[name].zero_()
    if start is not None:
        same = start.design.factor == design.factor
        weights |= {name: value for name, value in start.state_dict().items() if same or "head" not in name}
    network.load_state_dict(weights)
    return network


def fit_network(
    network: SriNet,
    images: Sequence[np.ndarray],
    training: Training,
    device: torch.device,
    progress: Progress,
) -> None:
    """Train in place. No example is seen twice."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network.parameters(), training.rate, training.steps)
    rng = np.random.default_rng([training.seed, network.design.factor])
    for step in range(training.steps):
        batch = [example(images, network.design.factor, rng) for _ in range(training.batch)]
        inputs, planes = (tensor(np.array(part), device) for part in zip(*batch, strict=True))
        optimiser.step(_loss(network(inputs), planes))
        progress("Training SRI-Net", (step + 1) / training.steps)


def _loss(outputs: torch.Tensor, planes: torch.Tensor) -> torch.Tensor:
    """The absolute errors of lifetime and photons, and the quantile loss that sets the error bars."""
    wanted, contrast, wanted_photons, weight, photon_weight = planes.unbind(1)
    miss = (outputs[:, VALUE] * contrast - wanted).abs()
    beyond = (miss.detach() / (_ERRORS_WIDE * contrast) + 1e-3).log() - outputs[:, LOG_ERROR]
    bars = torch.maximum(_COVERAGE * beyond, (_COVERAGE - 1) * beyond)
    photons = (outputs[:, LOG_PHOTONS] - wanted_photons).abs()
    shown = weight / weight.amax(dim=(1, 2), keepdim=True)
    return (weight * miss + (0.3 * shown + 0.03) * bars + 0.7 * photon_weight * photons).mean()
