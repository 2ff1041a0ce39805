"""Every pixel and sample as the row of numbers that ``best`` compares them by."""

import numpy as np
import torch

from flimfuse.core.parallel import spans
from flimfuse.processing.sisifus.ensemble_prior import EnsemblePrior
from flimfuse.processing.sisifus.guide import fine_features, log_brightness, pulls
from flimfuse.processing.sisifus.lattice import read
from flimfuse.processing.sisifus.samples import Samples

Window = tuple[slice, slice]


class Description:
    """Position and pulls in sample spacings, the guide's features, and last the global prior.

    ``features`` is (sample, feature), with mean 0 and spread 1 under ``weight``. A pixel's features are
    held within the samples' range, so nothing is extrapolated to shapes that no sample has seen.
    """

    def __init__(self, intensity: np.ndarray, samples: Samples, weight: np.ndarray) -> None:
        self._points, self._spacing = samples.points, samples.geometry.spacing
        light = log_brightness(intensity)
        self._pulls = pulls(light) / self._spacing
        self._planes = fine_features(light, log_brightness(intensity, blurred=False))
        for plane, seen in zip(self._planes, read(self._planes, self._points, 1), strict=True):
            mean = np.average(seen, weights=weight)
            spread = np.sqrt(np.average((seen - mean) ** 2, weights=weight)) + 1e-3
            plane[:] = 4 * np.tanh((plane.clip(seen.min(), seen.max()) - mean) / (4 * spread))
        self.features = read(self._planes, self._points, 1).T
        self._prior = np.zeros((1, *light.shape), np.float32)

    def complete(self, prior: EnsemblePrior, usual: float) -> np.ndarray:
        """Add the ``prior``, less its ``usual`` value, and return the samples' rows with it held out."""
        planes, flat = self._planes.reshape(len(self._planes), -1), self._prior.reshape(-1)
        for part in spans(len(flat), 2**16):
            flat[part] = prior.members(torch.from_numpy(planes[:, part].T.copy())).mean(axis=0) - usual
        pulled = read(self._pulls, self._points, 1).T
        return np.column_stack([self._points / self._spacing, pulled, self.features, prior.held_out - usual])

    def window(self, window: Window) -> np.ndarray:
        """The rows of a window's pixels."""
        parts: list[np.ndarray] = [np.mgrid[window] / self._spacing]
        parts += [planes[:, *window] for planes in (self._pulls, self._planes, self._prior)]
        return np.concatenate(parts, dtype=np.float32).reshape(sum(map(len, parts)), -1).T
