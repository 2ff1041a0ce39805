"""The SRI-FLIMnet paper's data: images of stained cells as photon cubes, and coarse cubes made by binning."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from flimfuse.core.checks import checked_channels, checked_counts, shape_text
from flimfuse.core.decay import USUAL_LIFETIMES_NS, Response, amplitude_lifetime, bin_shares
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.images import block_sums
from flimfuse.core.limits import MAX_CUBE_VALUES

BINS = 256
BIN_WIDTH_NS = 10 / BINS
PERIOD_NS = 12.5
PEAK_PHOTONS = 5100.0
EDGES_NS = BIN_WIDTH_NS * np.arange(BINS + 1)
_PULSE_NS, _SIGMA_NS = 0.5, 0.1673 / 2.355


def paper_irf(subdivisions: int = 1) -> np.ndarray:
    """The paper's response, a Gaussian of 167.3 ps FWHM, at 0.5 ns, on the cube's bins or on finer ones."""
    return np.diff(ndtr((np.linspace(0, EDGES_NS[-1], BINS * subdivisions + 1) - _PULSE_NS) / _SIGMA_NS))


def decay_shares(lifetimes_ns: ArrayLike) -> np.ndarray:
    """The share of a period's photons in each of the paper's bins, as (lifetime, bin), at 80 MHz."""
    return bin_shares(lifetimes_ns, EDGES_NS, Response(paper_irf(8)[:256], BIN_WIDTH_NS / 8), PERIOD_NS)


def random_decays(count: int, photons: tuple[int, int], *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The paper's test of τ-Net: (count, bin) histograms, and their amplitude-weighted lifetimes.

    The number of components (1 to 4), their lifetimes and amplitudes, and the photons are all uniform.
    """
    rng = np.random.default_rng(seed)
    lifetimes = rng.uniform(*USUAL_LIFETIMES_NS, (4, count))
    light = (1 - rng.random((4, count))) * (np.arange(4)[:, None] <= rng.integers(4, size=count)) * lifetimes
    decays = sum(part[:, None] * decay_shares(taus) for part, taus in zip(light, lifetimes, strict=True))
    counts = rng.multinomial(
        rng.integers(*photons, count, endpoint=True), decays / np.sum(decays, 1)[:, None]
    )
    return checked_counts(counts), amplitude_lifetime(light, lifetimes)


def cell_cube(
    channels: ArrayLike,
    lifetimes_ns: ArrayLike | None = None,
    *,
    peak_photons: float = PEAK_PHOTONS,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The (y, x, bin) photon counts of a (channel, y, x) cell image, and its amplitude-weighted lifetime.

    The image's highest value gives ``peak_photons`` a period. Each channel has one lifetime, by default drawn
    from 0.5 to 5.5 ns. The bins and the response are the paper's. The lifetime is NaN where it is dark.
    """
    light, rng = checked_channels(channels), np.random.default_rng(seed)
    taus = rng.uniform(*USUAL_LIFETIMES_NS, len(light)) if lifetimes_ns is None else np.ravel(lifetimes_ns)
    if len(taus) != len(light) or not np.all((taus > 0) & np.isfinite(taus)):
        raise FlimfuseError(f"Give one positive lifetime for each of the {len(light)} channels, not {taus}.")
    if not 0 < peak_photons <= 1e8:
        raise FlimfuseError(f"peak_photons must be above 0 and at most 1e8, not {peak_photons:g}.")
    if light[0].size * BINS > MAX_CUBE_VALUES:
        raise FlimfuseError(f"The cell image has more than the {MAX_CUBE_VALUES // BINS:,} pixels allowed.")
    decays = peak_photons * decay_shares(taus)
    counts = np.array([rng.poisson(row.T @ decays).astype(np.uint32) for row in light.swapaxes(0, 1)])
    return counts, amplitude_lifetime(light, taus[:, None, None]).astype(np.float32)


def bin_cube(counts: ArrayLike, factor: int, *, same_dwell: bool = False, seed: int = 0) -> np.ndarray:
    """Add up the histograms of ``factor`` × ``factor`` pixels. Rows and columns left over are dropped.

    With ``same_dwell`` a coarse pixel is exposed only as long as a fine one: one photon in factor² is kept.
    """
    cube = checked_counts(counts)
    if cube.ndim != 3 or not isinstance(factor, int | np.integer) or not 1 <= factor <= min(cube.shape[:2]):
        raise FlimfuseError(f"Cannot bin a cube of {shape_text(cube.shape)} by a factor of {factor}.")
    binned = block_sums(cube, factor).astype(np.int64)
    return checked_counts(
        np.random.default_rng(seed).binomial(binned, factor**-2.0) if same_dwell else binned
    )
