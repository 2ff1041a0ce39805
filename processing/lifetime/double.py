"""Two exponentials in each pixel, with lifetimes that are its own or shared by the image."""

import numpy as np

from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime.binning import LOG_STEP
from flimfuse.processing.lifetime.double_scoring import maximise_double
from flimfuse.processing.lifetime.instrument import SHARED, Instrument
from flimfuse.processing.lifetime.linear import Signal, along_tangents, dot
from flimfuse.processing.lifetime.result import Estimates
from flimfuse.processing.lifetime.single import SingleFit

NAMES = (
    "lifetime",
    "amplitude_lifetime",
    "short_lifetime",
    "long_lifetime",
    "short_fraction",
    "short_photon_fraction",
    "fret_efficiency",
)
_LOG_PRIOR = 0.7  # a pixel's own lifetimes lie within about a factor of 2 of the image's
_LEAST_LOG_RATIO = 0.25  # lifetimes any closer are one, and would make fractions of any size
_STEP = 1e-6  # of numerical derivatives
_PURE = 0.02  # the fraction from which weights are made for a pixel that seems to hold less


def shared_lifetimes(single: SingleFit, donor_ns: float | None) -> Estimates:
    """Fit only the short component's share f of the photons, in which the decay is linear.

    The score Σ n (p₁ − p₂) / μ is therefore an unbiased photon sum for f, at whatever mixture μ it is taken.
    """
    instrument, signal = single.pixels.instrument, Signal(single)
    _, logs, shared = _two_components(instrument)
    lifetimes = np.exp(logs)
    short, long = (shape * single.pixels.cover for shape in instrument.shapes(lifetimes).astype(np.float32))
    seen = np.array([short.sum(axis=1), long.sum(axis=1)]) + np.float32(1e-20)
    difference, long = short / seen[0, :, None] - long / seen[1, :, None], long / seen[1, :, None]
    start = ((lifetimes[1] - instrument.lifetime_at(single.rows)) / np.ptp(lifetimes)).astype(np.float32)
    start = start.clip(_PURE, 1 - _PURE)
    decay = long + start[:, None] * difference
    mean = signal.mean(decay)
    weights = difference / mean
    weights -= dot(weights, decay)[:, None]
    weights /= dot(weights, difference)[:, None] + np.float32(1e-20)
    counted = start + signal.average(weights, decay)
    variance = dot(weights**2, mean) / single.photons + single.extra_variance / np.ptp(lifetimes) ** 2

    fitted = np.maximum(
        single.photons[:, None] * (mean + (counted - start).clip(-start, 1 - start)[:, None] * difference), 0
    )
    freedom = np.sum(fitted / (fitted + 0.5), axis=1)
    single.chi_square[:] = np.sum((single.pixels.counts - fitted) ** 2 / (fitted + 0.5), axis=1) / np.maximum(
        freedom - 2, freedom / 2 + 1e-9
    )

    # A window that is shorter than the period counts more of the short component.
    lost = np.divide(*instrument.binning.shares(lifetimes, instrument.response) @ instrument.cover + 1e-12)

    def maps(at: np.ndarray, logs: np.ndarray = logs) -> np.ndarray:
        """Beyond a pure component, each map goes on along its tangent."""
        inside, step = at[0].clip(0, 1), np.where(at[0] < 0.5, _STEP, -_STEP)
        here, there = (_derived(f / (f + lost * (1 - f)), *logs, donor_ns) for f in (inside, inside + step))
        return here + (there - here) / step * (at[0] - inside)

    values, errors = along_tangents(single, counted[None], variance[None, None], maps)
    # When a shared lifetime moves, the fraction follows so that the pixel keeps its mean lifetime.
    at, follows = (
        start[None].astype(float),
        np.array([start, 1 - start]) * lifetimes[:, None] / np.ptp(lifetimes),
    )
    slopes = np.array(
        [maps(at + _STEP * follows[j], logs + _STEP * np.eye(2)[j]) - maps(at) for j in range(2)]
    )
    through_lifetimes = np.abs(np.einsum("imp,ij,jmp->mp", slopes, shared, slopes)) / _STEP**2
    common = errors**2 * np.minimum(single.shared_std**2 / np.ptp(lifetimes) ** 2 / variance, 1)
    errors = np.sqrt([errors**2 + through_lifetimes, common + through_lifetimes])
    return dict(zip(NAMES, zip(values, *errors, strict=True), strict=True))


def own_lifetimes(single: SingleFit, donor_ns: float | None) -> Estimates:
    """Fit both lifetimes too, under a wide log-normal prior about the image's. Faint pixels keep those."""
    pixels, instrument = single.pixels, single.pixels.instrument
    maps, bright = shared_lifetimes(single, donor_ns), np.flatnonzero(pixels.bright & single.usable)
    share, logs, _ = _two_components(instrument)
    for name in ("short_lifetime", "long_lifetime"):
        maps[name][1][:] = _LOG_PRIOR * maps[name][0]
    centre = np.append(share, instrument.row_of(np.exp(logs)))
    shares = instrument.binning.shares(instrument.binning.lifetimes_ns, instrument.response)

    def work(part: slice) -> None:
        some = bright[part]
        steady = np.maximum(pixels.background.level[some, None], 0) * instrument.binning.flat
        found, information, single.chi_square[some] = maximise_double(
            pixels.counts[some], pixels.cover[some], shares, steady, centre, _LOG_PRIOR / LOG_STEP
        )

        def derived(at: np.ndarray) -> np.ndarray:
            return _derived(at[:, 0], *np.log(instrument.lifetime_at(at[:, 1:].T)), donor_ns)

        values = derived(found)
        slopes = np.array([derived(found + step) - values for step in _STEP * np.eye(3)]) / _STEP
        variances = np.einsum("imp,pij,jmp->mp", slopes, np.linalg.inv(information)[:, 1:, 1:], slopes)
        for name, value, variance in zip(NAMES, values, variances, strict=True):
            maps[name][0][some], maps[name][1][some] = value, np.sqrt(np.abs(variance))
            maps[name][2][some] = np.minimum(maps[name][1][some], maps[name][2][some])

    in_blocks(work, len(bright), 2048)
    return maps


def _two_components(instrument: Instrument) -> tuple[float, np.ndarray, np.ndarray]:
    """The short one's share, both log lifetimes and their covariance. Any more merge in two sets."""
    logs, fractions = instrument.values[SHARED:], instrument.fractions
    shares = np.cumsum(fractions)[:-1]
    short = np.arange(len(logs)) <= np.argmax(np.diff(logs) * np.sqrt(shares * np.abs(1 - shares)))
    merge = np.array([short, ~short]) * fractions
    merge /= merge.sum(axis=1, keepdims=True)
    pair = merge @ logs
    pair[0] = min(pair[0], pair[1] - _LEAST_LOG_RATIO * instrument.covariance[-1].any())
    return float(fractions @ short), pair, merge @ instrument.covariance[SHARED:, SHARED:] @ merge.T


def _derived(
    share: np.ndarray, log_short: np.ndarray, log_long: np.ndarray, donor_ns: float | None
) -> np.ndarray:
    """The maps of ``NAMES`` from the short component's share f of photons and the log lifetimes.

    Amplitudes are proportional to f / τ₁ and (1 − f) / τ₂. The FRET efficiency is 1 − τ_amplitude / τ_donor.
    """
    short, long = np.exp(log_short), np.exp(log_long)
    by_amplitude = 1 / (share / short + (1 - share) / long)
    efficiency = 1 - by_amplitude / (long if donor_ns is None else donor_ns)
    by_intensity = share * short + (1 - share) * long
    maps = by_intensity, by_amplitude, short, long, by_amplitude * share / short, share, efficiency
    return np.array(np.broadcast_arrays(*maps))
