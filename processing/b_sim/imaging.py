"""The linear optics: frame l is bin(h * (I_l ρ)), and the adjoint of that."""

from collections.abc import Iterator

import numpy as np
import torch

from flimfuse.core.options.b_sim import SimOptions
from flimfuse.processing.b_sim.fringes import Fringes, wave
from flimfuse.processing.b_sim.grid import Convolutions, split
from flimfuse.processing.b_sim.optics import axial_fringes, offsets
from flimfuse.processing.runtime.torch_support import tensor


def _binned(psf: np.ndarray) -> np.ndarray:
    rows = psf + np.roll(psf, -1, 1)
    return rows + np.roll(rows, -1, 2)


def _band_kernels(fringes: Fringes, psf: np.ndarray, options: SimOptions) -> Iterator[np.ndarray]:
    yield psf
    for carrier, doubled in zip(fringes.carriers, fringes.doubled, strict=True):
        kernel = psf * wave(-carrier, *map(offsets, psf.shape[1:]))
        if not doubled:
            kernel *= axial_fringes(len(psf), carrier, options)
        yield from (kernel.real, kernel.imag)


class UnderFringes:
    """Uses h * (e^{ikr} ρ) = e^{ikr} ((h e^{−ikr}) * ρ), so that ρ is transformed once for all frames.

    Three-beam fringes move with the objective, so their axial part multiplies h.
    """

    def __init__(
        self,
        fringes: Fringes,
        psf: np.ndarray,
        field: tuple[int, ...],
        options: SimOptions,
        device: torch.device,
    ) -> None:
        seen = (wave(2 * carrier, *map(np.arange, field[1:])) for carrier in fringes.carriers)
        self._waves = [(tensor(one.real, device), tensor(one.imag, device)) for one in seen]
        self._device = device
        self.use(fringes)
        self._blur = Convolutions(_band_kernels(fringes, _binned(psf), options), psf.shape, field, device)
        self.grid = self._blur.grid

    def use(self, fringes: Fringes) -> None:
        """Take other weights for the same carriers."""
        columns = [part for weights in fringes.weights.T for part in (weights.real, -weights.imag)]
        self._mixing = tensor(np.column_stack([np.ones(len(fringes.weights)), *columns]), self._device)

    def forward(self, specimen: torch.Tensor) -> torch.Tensor:
        return torch.tensordot(self._mixing, self._turned(self._blur.forward(specimen), 1), 1)

    def adjoint(self, frames: torch.Tensor) -> torch.Tensor:
        return self._blur.adjoint(list(self._turned(list(torch.tensordot(self._mixing.T, frames, 1)), -1)))

    def _turned(self, fields: list[torch.Tensor], sign: int) -> torch.Tensor:
        """Each band's real and imaginary part, times e^{±ikr}."""
        turned = fields[0].new_empty((len(fields), *fields[0].shape))
        turned[0] = fields[0]
        for band, (cos, sin) in enumerate(self._waves):
            real, imaginary = fields[2 * band + 1 : 2 * band + 3]
            torch.mul(real, cos, out=turned[2 * band + 1]).addcmul_(imaginary, sin, value=-sign)
            torch.mul(imaginary, cos, out=turned[2 * band + 2]).addcmul_(real, sin, value=sign)
        return turned


class UnderAnyPatterns:
    """One convolution for each frame. Past the frames, the light is taken to be even."""

    def __init__(
        self, patterns: np.ndarray, psf: np.ndarray, field: tuple[int, ...], device: torch.device
    ) -> None:
        beyond = [(0, 0), *((0, a - b) for a, b in zip(psf.shape[1:], patterns.shape[1:], strict=True))]
        self._patterns = tensor(split(np.pad(patterns, beyond, constant_values=1)), device).split(1, dim=1)
        self._blur = Convolutions([_binned(psf)], psf.shape, field, device)
        self.grid = self._blur.grid

    def forward(self, specimen: torch.Tensor) -> torch.Tensor:
        return torch.stack([self._blur.forward(specimen * pattern)[0] for pattern in self._patterns])

    def adjoint(self, frames: torch.Tensor) -> torch.Tensor:
        total = torch.zeros_like(self._patterns[0])
        for pattern, frame in zip(self._patterns, frames, strict=True):
            total.addcmul_(pattern, self._blur.adjoint([frame]))
        return total


Imaging = UnderFringes | UnderAnyPatterns
