"""The specimen's grid, and convolutions on it.

The specimen ρ is held as (4, z, y, x): the four fine pixels of each camera pixel, on a periodic grid that
continues past the frames. Every transform is then of the camera's size, and the binning is exact.
"""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import fft

from flimfuse.core.options.b_sim import SimOptions
from flimfuse.processing.runtime.torch_support import tensor

_MARGIN = 7  # between opposite edges, in periods of the cut-off
_AXIAL_MARGIN = 3  # between the last plane and the first, in depths of field


def fine_grid(field: tuple[int, ...], options: SimOptions) -> tuple[int, ...]:
    """The (z, y, x) of fine pixels on which the specimen is estimated, for frames of this (z, y, x)."""
    planes = field[0]
    if options.z_step_nm and options.refractive_index:
        depth_nm = options.wavelength_nm * options.refractive_index / options.na**2
        extra = min(planes, int(_AXIAL_MARGIN * depth_nm / options.z_step_nm) + 1)
        planes = fft.next_fast_len(planes + extra)
    margin = int(_MARGIN / (2 * options.cutoff))
    return planes, *(8 * fft.next_fast_len((n + margin + 3) // 4, real=True) for n in field[1:])


def split(fine: np.ndarray) -> np.ndarray:
    """(z, 2y, 2x) as (4, z, y, x)."""
    return np.stack([fine[:, y::2, x::2] for y in (0, 1) for x in (0, 1)])


def merged(parts: np.ndarray) -> np.ndarray:
    """The inverse of ``split``."""
    _, z, y, x = parts.shape
    return parts.reshape(2, 2, z, y, x).transpose(2, 3, 0, 4, 1).reshape(z, 2 * y, 2 * x)


class Convolutions:
    """ρ convolved with each of several fine kernels, at every second pixel of the ``field``."""

    def __init__(
        self,
        kernels: Iterable[np.ndarray],
        fine: tuple[int, ...],
        field: tuple[int, ...],
        device: torch.device,
    ) -> None:
        self.grid: tuple[int, ...] = (fine[0], fine[1] // 2, fine[2] // 2)
        self._axes = (-3, -2, -1) if fine[0] > 1 else (-2, -1)
        self._size, self._field = self.grid[-len(self._axes) :], (..., *map(slice, field))
        parts = (np.stack([np.roll(k, p, (1, 2))[:, ::2, ::2] for p in np.ndindex(2, 2)]) for k in kernels)
        self._transfer = [self._spectra(tensor(part, device)) for part in parts]

    def forward(self, specimen: torch.Tensor) -> list[torch.Tensor]:
        spectra = [self._spectra(part) for part in specimen]
        fields = []
        for transfer in self._transfer:
            total = transfer[0] * spectra[0]
            for part in (1, 2, 3):
                total.addcmul_(transfer[part], spectra[part])
            fields.append(torch.fft.irfftn(total, self._size, self._axes)[self._field])
        return fields

    def adjoint(self, fields: list[torch.Tensor]) -> torch.Tensor:
        total = torch.zeros_like(self._transfer[0])
        for transfer, field in zip(self._transfer, fields, strict=True):
            total.addcmul_(transfer, self._spectra(field).conj_physical_())
        parts = [torch.fft.irfftn(part, self._size, self._axes) for part in total.conj_physical_()]
        return torch.stack(parts)

    def _spectra(self, images: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfftn(images, self._size, self._axes)
