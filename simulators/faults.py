"""What sets a real SPAD array apart from an ideal one, with the sizes measured on a FLIMera."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import exponnorm, norm

from flimfuse.core.decay import Response


@dataclass(frozen=True, eq=False)
class SpadFaults:
    """Faults as (y, x) maps, apart from ``bin_widths``, which is relative and shared by all pixels.

    A photon that arrives ``t`` after the sync is timed at ``skew_ns + t / time_scale``. A pixel counts
    for one laser period from there, and its other bins stay empty.
    """

    efficiency: np.ndarray
    dark_hz: np.ndarray
    skew_ns: np.ndarray
    time_scale: np.ndarray
    bin_widths: np.ndarray

    @classmethod
    def none(cls, shape: tuple[int, int, int]) -> "SpadFaults":
        """An ideal array of shape (y, x, bin)."""
        ones, zeros = np.ones(shape[:2]), np.zeros(shape[:2])
        return cls(ones, zeros, zeros, ones, np.ones(shape[2]))

    @classmethod
    def draw(cls, shape: tuple[int, int, int], rng: np.random.Generator) -> "SpadFaults":
        """One array off the production line."""
        pixels = shape[:2]
        switched_on = rng.random(pixels) > 0.10
        efficiency = rng.normal(1.0, 0.03, pixels) * switched_on
        efficiency[:, [0, -1]] *= 0.002
        hot = rng.random(pixels) < 0.003
        dark_hz = np.where(hot, rng.uniform(3e3, 3e4, pixels), rng.lognormal(np.log(25), 0.7, pixels))
        ramp = np.linspace(-0.5, 0.5, shape[0])[:, None]
        pattern = rng.standard_normal(8)
        return cls(
            efficiency=efficiency,
            dark_hz=dark_hz * switched_on,
            skew_ns=0.45 + ramp + rng.normal(0.0, 0.3, pixels),
            time_scale=rng.normal(1.0, 0.02, pixels),
            bin_widths=np.resize(1 + 0.05 * (pattern - pattern.mean()) / pattern.std(), shape[2]),
        )


def spad_response(peak_ns: float = 2.0, fwhm_ns: float = 0.31, tail_share: float = 0.15) -> Response:
    """A Gaussian pulse of which ``tail_share`` is delayed by the diffusion of carriers."""
    sigma = fwhm_ns / 2.5  # the tail widens the peak to the FWHM asked for
    step = fwhm_ns / 32
    edges = np.arange(-5 * sigma, 30 * sigma, step)
    total = (1 - tail_share) * norm.cdf(edges, scale=sigma) + tail_share * exponnorm.cdf(
        edges, 2.5, scale=sigma
    )
    return Response(np.diff(total), step, peak_ns + edges[0])
