"""An sCMOS sensor."""

from dataclasses import dataclass

import numpy as np

FULL_SCALE_ADU = 65535


@dataclass(frozen=True, eq=False)
class CameraSensor:
    """Per-pixel gain (ADU per electron), offset (ADU) and read noise (ADU)."""

    gain: np.ndarray
    offset: np.ndarray
    read_noise: np.ndarray

    @classmethod
    def draw(cls, shape: tuple[int, int], rng: np.random.Generator) -> "CameraSensor":
        """A typical sensor, whose column amplifiers add stripes to its offset."""

        def noise(*size: int) -> np.ndarray:
            return rng.standard_normal(size, np.float32)

        return cls(
            gain=2.0 + 0.02 * noise(*shape),
            offset=100.0 + noise(*shape) + 0.5 * noise(shape[1]),
            read_noise=2.8 * np.exp(0.17 * noise(*shape)),
        )

    def expose(self, electrons: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One 16-bit frame for a mean number of photoelectrons in each pixel."""
        signal = self.gain * rng.poisson(electrons).astype(np.float32) + self.offset
        signal += self.read_noise * rng.standard_normal(signal.shape, np.float32)
        return np.clip(np.rint(signal), 0, FULL_SCALE_ADU).astype(np.uint16)
