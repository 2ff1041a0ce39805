"""The retrieval of ``best``: the Gaussian process, fitted and solved on neighbourhoods of samples."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import descend, each_on_one_thread, tensor
from flimfuse.processing.sisifus.covariance import Covariance, Embedded

_STEPS, _RATE = 110, 0.15  # enough to move a logarithmic parameter by 8
_JITTER = 2e-4  # of a variance, added to its noise so that float32 can factor the covariance
_BATCH = (2, 3)  # neighbourhoods in one step of the fit: threads, and how many each takes
_FITTED, _SOLVED = 128, 192  # samples in a neighbourhood


class _Solved(NamedTuple):
    places: Embedded
    covariance: torch.Tensor
    noise: torch.Tensor
    whiten: torch.Tensor
    inverse: torch.Tensor
    weights: torch.Tensor


class Kriging:
    """Samples under a covariance. ``described`` is (sample, ...) as ``Covariance.places`` reads it."""

    def __init__(self, model: Covariance, described: np.ndarray, y: np.ndarray, noise: np.ndarray) -> None:
        self._model, self._device, self._tree = model, model.parameters[0].device, KDTree(described[:, :2])
        self._described, self._y, self._noise = (tensor(a, self._device) for a in (described, y, noise))

    def fit(self, weight: np.ndarray, rng: np.random.Generator, progress: Progress) -> None:
        """Maximise the parameters' posterior, on neighbourhoods around samples drawn by ``weight``."""
        count, model = self._tree.n, self._model
        centres = rng.choice(count, (_STEPS, *_BATCH), p=weight / weight.sum(dtype=np.float64))

        @torch.enable_grad()
        def of_half(drawn: np.ndarray) -> tuple[torch.Tensor, ...]:
            near = self._nearest(self._tree.data[drawn], _FITTED)
            solved = self._solve(near, self._described[near[:, :1], :2])
            # With K⁻¹ and a = K⁻¹(y − m) held fixed, this has the gradient of minus the log likelihood.
            tangent = (solved.inverse - solved.weights * solved.weights.mT) * solved.covariance
            loss = tangent.sum() / 2 - (solved.weights[..., 0] * solved.places.mean).sum()
            return torch.autograd.grad(loss * count / near.numel() + model.penalty(), model.parameters)

        def gradients(step: int) -> Iterable[torch.Tensor]:
            progress("Weighing the priors", (step + 1) / _STEPS)
            return map(torch.add, *each_on_one_thread(of_half, centres[step]))

        descend(model.parameters, gradients, _STEPS, _RATE, beta2=0.95)

    @torch.no_grad()
    def predict(self, described: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The posterior at some places close together, from the samples nearest to their middle.

        Returns the (mean, variance) at the places, those samples' indices, and for each of them the
        (residual, variance of the prediction) when it is left out.
        """
        middle = described[:, :2].mean(axis=0)
        near, origin = self._nearest(middle, _SOLVED), tensor(middle, self._device)
        solved = self._solve(near, origin)
        posterior = []
        for part in tensor(described, self._device).split(512):
            places = self._model.places(part, origin)
            cross = self._model.between(places, solved.places)
            explained = (cross @ solved.whiten.mT).square_().sum(-1)
            mean = places.mean + (cross @ solved.weights)[:, 0]
            posterior.append(torch.stack([mean, (self._model.variance(places) - explained).clamp_min(0)]))
        total = 1 / solved.inverse.diagonal()
        left_out = torch.stack([solved.weights[:, 0] * total, (total - solved.noise).clamp_min(0)])
        return torch.cat(posterior, dim=1).cpu().numpy(), near.cpu().numpy(), left_out.cpu().numpy()

    def _nearest(self, centres: np.ndarray, count: int) -> torch.Tensor:
        ranks = range(1, min(count, self._tree.n) + 1)
        return torch.from_numpy(self._tree.query(centres, ranks)[1]).to(self._device)

    def _solve(self, near: torch.Tensor, origin: torch.Tensor) -> _Solved:
        places = self._model.places(self._described[near], origin)
        noise = self._model.noise(self._noise[near]) + _JITTER * self._model.variance(places)
        covariance = self._model.between(places, places) + torch.diag_embed(noise)
        with torch.no_grad():
            identity = torch.eye(near.shape[-1], dtype=torch.float32, device=self._device)
            root, failed = torch.linalg.cholesky_ex(covariance)
            if failed.any():  # rounding can outweigh the noise of very precise samples that lie together
                lowest = torch.linalg.eigvalsh(covariance)[..., :1]
                lift = 2 * lowest.abs() + 1e-3 * covariance.diagonal(0, -2, -1)
                root = torch.linalg.cholesky(covariance + torch.diag_embed(lift))
            whiten = torch.linalg.solve_triangular(root, identity, upper=False)
            inverse = whiten.mT @ whiten
            weights = inverse @ (self._y[near] - places.mean)[..., None]
        return _Solved(places, covariance, noise, whiten, inverse, weights)
