"""The paper's global prior: a small convolutional network from an intensity patch to a lifetime."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional

from flimfuse.core.parallel import spans
from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import (
    chosen_device,
    descend,
    each_on_one_thread,
    tensor,
    without_torch_threads,
)
from flimfuse.processing.sisifus.compute import scattered

BORDER = 6
PATCH = 2 * BORDER + 1
STEPS, BATCH, RATE = 1200, 100, 2e-3
_LAYERS = ((32, 18), (32, 32, 3, 3), (32, 32, 3, 3), (32, 32 * 7 * 7), (32, 32), (1, 32))


class PatchNetwork:
    """Three unpadded 3×3 convolutions of 32 channels, then dense layers of 32, 32 and 1.

    The first layer's weights are held in axes that whiten the ``examples``, and the last layer's in units
    of the ``labels``' spread. That leaves the family of functions as published, and trains far sooner.
    """

    def __init__(self, examples: torch.Tensor, labels: np.ndarray, rng: np.random.Generator) -> None:
        self.parameters = []
        for shape in _LAYERS:
            bound = np.sqrt(6 / (np.prod(shape[2:]) * (shape[0] + shape[1])))
            self.parameters += [
                tensor(start, examples.device).requires_grad_()
                for start in (rng.uniform(-bound, bound, shape), np.zeros(shape[0]))
            ]
        seen = functional.unfold(_channels(examples), 3).transpose(0, 1).flatten(1)
        strength, axes = np.linalg.eigh(torch.cov(seen).cpu().double().numpy())
        self._mean = seen.mean(dim=1)
        self._whiten = tensor(axes / np.sqrt(strength + 0.01 * strength[-1] + 1e-6) @ axes.T, seen.device)
        self._level = float(np.median(labels))
        self._spread = float(np.abs(labels - self._level).mean())

    def __call__(self, patches: torch.Tensor) -> torch.Tensor:
        """The lifetime at the centre of each (13, 13) patch of an image whose maximum is 1."""
        layers = list(zip(self.parameters[::2], self.parameters[1::2], strict=True))
        first = layers[0][0] @ self._whiten
        layers[0] = first.view(-1, 2, 3, 3), layers[0][1] - first @ self._mean
        x = _channels(patches)
        for weight, bias in layers[:3]:
            x = functional.leaky_relu_(functional.conv2d(x, weight, bias), 0.3)
        x = x.permute(0, 2, 3, 1).flatten(1)
        for weight, bias in layers[3:-1]:
            x = functional.leaky_relu_(functional.linear(x, weight, bias), 0.3)
        return self._level + self._spread * functional.linear(x, *layers[-1])[:, 0]


class Trainer:
    """Fits a network to ``values`` at ``pixels`` by mean absolute error, under all flips and rotations."""

    def __init__(
        self,
        intensity: np.ndarray,
        pixels: np.ndarray,
        values: np.ndarray,
        label_neighbours: bool,
        device: torch.device,
    ) -> None:
        shifts = np.argwhere(np.ones((3, 3))) - 1 if label_neighbours else np.zeros((1, 2), int)
        corners = (pixels[:, None] + shifts - BORDER).reshape(-1, 2)
        fits = ((corners >= 0) & (corners + PATCH <= intensity.shape)).all(axis=1)
        scaled = np.maximum(intensity, 0) / max(float(intensity.max()), 1e-30)
        self.patches = sliding_window_view(scaled, np.minimum(scaled.shape, PATCH).tolist())
        self.corners, self.labels = corners[fits], np.repeat(values, len(shifts))[fits]
        self._device = device

    def train(self, steps: int, seed: int, progress: Progress) -> PatchNetwork:
        """The network after ``steps`` batches. The two halves of a batch run on a thread each."""
        rng = np.random.default_rng(seed)
        examples = self._batch(scattered(len(self.labels), 1000), rng)[0]
        network = PatchNetwork(examples, self.labels, rng)

        @torch.enable_grad()
        def of_half(batch: tuple[torch.Tensor, torch.Tensor]) -> tuple[torch.Tensor, ...]:
            return torch.autograd.grad((network(batch[0]) - batch[1]).abs().mean(), network.parameters)

        def gradients(step: int) -> Iterable[torch.Tensor]:
            progress("Training the global prior", (step + 1) / steps)
            halves = [self._batch(rng.integers(len(self.labels), size=BATCH // 2), rng) for _ in range(2)]
            return map(torch.add, *each_on_one_thread(of_half, halves))

        descend(network.parameters, gradients, steps, RATE)
        return network

    def _batch(self, chosen: np.ndarray, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        patches = self.patches[self.corners[chosen, 0], self.corners[chosen, 1]]
        for turned in (lambda p: p[:, ::-1], lambda p: p[:, :, ::-1], lambda p: p.swapaxes(1, 2)):
            patches = np.where(rng.random((len(chosen), 1, 1)) < 0.5, turned(patches), patches)
        return tensor(patches, self._device), tensor(self.labels[chosen], self._device)


@without_torch_threads()
def global_prior(
    intensity: np.ndarray,
    pixels: np.ndarray,
    values: np.ndarray,
    label_neighbours: bool,
    seed: int,
    device: str | None,
    progress: Progress,
) -> np.ndarray:
    """The prediction of a network trained on ``values`` at ``pixels``. NaN in the six-pixel border."""
    on = chosen_device(device)
    prior = np.full(intensity.shape, np.nan)
    trainer = Trainer(intensity, pixels, values, label_neighbours, on)
    if not len(trainer.labels):
        return prior
    network = trainer.train(min(STEPS, 150 * 8 * len(trainer.labels) // BATCH), seed, progress)
    inner = prior[BORDER:-BORDER, BORDER:-BORDER]

    @torch.no_grad()
    def predict(part: slice) -> np.ndarray:
        batch = trainer.patches[np.divmod(np.arange(part.start, part.stop), inner.shape[1])]
        return network(tensor(batch, on)).cpu().numpy()

    found = each_on_one_thread(
        predict, spans(inner.size, 128), partial(progress, "Applying the global prior")
    )
    inner[:] = np.concatenate(found).reshape(inner.shape)
    return prior


def _channels(patches: torch.Tensor) -> torch.Tensor:
    """Each patch twice: over its own maximum, and as it is."""
    own = patches / patches.amax(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    return torch.stack([own, patches], dim=-1).permute(0, 3, 1, 2)
