"""Two exponentials in each pixel, with lifetimes that are its own or shared by the image."""

import numpy as np

from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime.binning import LOG_STEP
from flimfuse.processing.lifetime.instrument import SHARED, Instrument
from flimfuse.processing.lifetime.linear import STEP, Signal, along_tangents, dot
from flimfuse.processing.lifetime.result import Estimates
from flimfuse.processing.lifetime.scoring import FEW_COUNTS
from flimfuse.processing.lifetime.single import SingleFit

NAMES: tuple[str, ...] = ("lifetime", "amplitude_lifetime", "short_lifetime", "long_lifetime")
NAMES += ("short_fraction", "short_photon_fraction", "fret_efficiency")
_LOG_PRIOR = 0.7  # a pixel's own lifetimes lie within about a factor of 2 of the image's
_OWN_PHOTONS = 200  # fewer say next to nothing of them
_LEAST_LOG_RATIO = 0.25  # lifetimes any closer are one, and would make fractions of any size
_UNSEEN = 0.5  # in log lifetime: a component with a greater error is not one that the data show
_PURE = 0.02  # the least share at which weights are made, and fits start
_LONGEST_STEPS = np.array([0.5, 0.25, 4, 4])  # in log photons, share and rows
_MOST_STEPS, _SETTLED = 30, 0.01  # the latter in χ²


def shared_lifetimes(single: SingleFit, donor_ns: float | None) -> Estimates:
    """Fit only the short component's share f of the photons, in which the decay is linear.

    The score Σ n (p₁ − p₂) / μ is therefore an unbiased photon sum for f, at whatever mixture μ it is taken.
    """
    instrument, signal = single.pixels.instrument, Signal(single)
    logs, covariance = _two_components(instrument)
    lifetimes, gap = np.exp(logs), float(np.ptp(np.exp(logs)))
    shapes = instrument.shapes(lifetimes).astype(np.float32)[:, None] * single.pixels.cover
    short, long = shapes / (shapes.sum(axis=2, keepdims=True) + 1e-20)
    start = ((float(lifetimes[1]) - instrument.lifetime_at(single.rows)) / gap).clip(_PURE, 1 - _PURE)
    decay = long + start[:, None] * (difference := short - long)
    weights = difference / (mean := signal.mean(decay))
    weights -= dot(weights, decay)[:, None]
    weights /= dot(weights, difference)[:, None] + 1e-20
    share = start + signal.average(weights, decay)
    variance = dot(weights**2, mean) / single.photons + single.extra_variance / gap**2
    fitted = single.photons[:, None] * (mean + (share.clip(0, 1) - start)[:, None] * difference)
    single.chi_square[:] = _chi_square(single.pixels.counts, fitted, 2)

    def maps(at: np.ndarray, logs: np.ndarray = logs) -> np.ndarray:
        """Beyond a pure component, each map goes on along its tangent."""
        inside, step = at[0].clip(0, 1), np.where(at[0] < 0.5, STEP, -STEP)
        here, there = (_derived(instrument, f, logs, donor_ns) for f in (inside, inside + step))
        return here + (there - here) / step * (at[0] - inside)

    values, errors = along_tangents(single, share[None], variance[None, None], maps)
    # When a shared lifetime moves, the share follows so that the pixel keeps its mean lifetime.
    at, follows = start[None].astype(float), np.array([start, 1 - start]) * lifetimes[:, None] / gap
    slopes = np.array([maps(at + STEP * follows[j], logs + STEP * np.eye(2)[j]) for j in range(2)]) - maps(at)
    of_lifetimes = np.abs(np.einsum("imp,ij,jmp->mp", slopes, covariance, slopes)) / STEP**2
    shared = errors**2 * np.minimum((single.shared_std / gap) ** 2 / variance, 1)
    errors, shared = np.sqrt([errors**2 + of_lifetimes, shared + of_lifetimes])
    return dict(zip(NAMES, zip(values, errors, shared, strict=True), strict=True))


def own_lifetimes(single: SingleFit, donor_ns: float | None) -> Estimates:
    """Fit both lifetimes too, under a wide prior about the image's. Faint pixels keep those."""
    instrument, maps = single.pixels.instrument, shared_lifetimes(single, donor_ns)
    bright = np.flatnonzero(single.usable & single.pixels.bright & (single.photons > _OWN_PHOTONS))
    for name in ("short_lifetime", "long_lifetime"):
        maps[name][1][:] = _LOG_PRIOR * maps[name][0]

    def derived(at: np.ndarray) -> np.ndarray:
        return _derived(instrument, at[:, 1], np.log(instrument.lifetime_at(at[:, 2:].T)), donor_ns)

    def work(part: slice) -> None:
        found, information = _maximise(single, some := bright[part], maps["short_photon_fraction"][0][some])
        slopes = (np.array([derived(found + step) for step in STEP * np.eye(4)]) - derived(found)) / STEP
        errors = np.sqrt(np.abs(np.einsum("imp,pij,jmp->mp", slopes, np.linalg.inv(information), slopes)))
        for (value, error, shared), own, own_error in zip(maps.values(), derived(found), errors, strict=True):
            value[some], error[some], shared[some] = own, own_error, np.minimum(shared[some], own_error)

    in_blocks(work, len(bright), 1024)
    return maps


def _maximise(single: SingleFit, chosen: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fisher scoring on (log N, f, x₁, x₂) for μ = N (f p(x₁) + (1 − f) p(x₂)) + b, and the information.

    The prior on the rows x is Student's, so that a pixel of another kind than the image's can leave it.
    """
    pixels, instrument = single.pixels, single.pixels.instrument
    centre = np.array([0, 0.5, *instrument.row_of(np.exp(_two_components(instrument)[0]))])
    values, information = np.tile(centre, (len(chosen), 1)), np.empty((len(chosen), 4, 4))
    values[:, 0], values[:, 1] = np.log(single.photons[chosen]), share.clip(_PURE, 1 - _PURE)
    moving = np.arange(len(chosen))
    for done in range(_MOST_STEPS):
        now, counts, cover = values[moving], pixels.counts[chosen[moving]], pixels.cover[chosen[moving]]
        (short, by_short), (long, by_long) = instrument.decays_at(now[:, 2]), instrument.decays_at(now[:, 3])
        f, light = np.float32(now[:, 1:2]), cover * np.float32(np.exp(now[:, :1]))
        slopes = np.stack([f * short + (1 - f) * long, short - long, f * by_short, (1 - f) * by_long], axis=1)
        slopes *= light[:, None]
        steady = np.maximum(pixels.background.level[chosen[moving], None], 0) * instrument.binning.flat
        mean = slopes[:, 0] + cover * steady + 1e-6
        precision = [1e-6, 1, 0, 0] + [0, 0, 1, 1] / ((_LOG_PRIOR / LOG_STEP) ** 2 + (now - centre) ** 2 / 4)
        information[moving] = slopes / mean[:, None] @ slopes.swapaxes(1, 2) + precision[:, None] * np.eye(4)
        score = dot(slopes, (counts / mean - 1)[:, None]) - precision * (now - centre)
        step = np.linalg.solve(information[moving], score[..., None])[..., 0]
        # Steps shorten with time, so that none circles for ever.
        too_long = np.maximum(np.abs(step / _LONGEST_STEPS).max(axis=1, keepdims=True), 1)
        now += step / too_long / (1 + done / 10)
        now[:, 1], now[:, 3] = now[:, 1].clip(0, 1), now[:, 3].clip(1, len(instrument.table) - 1)
        now[:, 2] = now[:, 2].clip(0, now[:, 3])
        single.chi_square[chosen[moving]] = _chi_square(counts, mean, 3)
        values[moving], moving = now, moving[dot(step, score) > _SETTLED]
    return values, information


def _chi_square(counts: np.ndarray, mean: np.ndarray, fitted: int) -> np.ndarray:
    weights = 1 / (np.abs(mean) + FEW_COUNTS)
    freedom = dot(weights, mean)
    return dot(weights, (counts - mean) ** 2) / np.maximum(freedom - fitted, freedom / 2 + 1e-9)


def _two_components(instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
    """Both log lifetimes and their covariance. More components are merged on each side of the widest gap."""
    logs, scatter = instrument.values[SHARED:], instrument.components_ns < instrument.edge_ns / 2
    fractions = instrument.fractions * np.where(scatter, 1e-3, 1)  # Scattered light is neither component.
    fractions /= fractions.sum()
    shares = np.cumsum(fractions)[:-1]
    short = np.arange(len(logs)) <= np.argmax(np.diff(logs) * np.sqrt(shares * np.abs(1 - shares)))
    merge = np.array([short, ~short]) * fractions * np.exp(logs)
    merge /= merge.sum(axis=1, keepdims=True)
    pair, covariance = merge @ logs, merge @ instrument.covariance[SHARED:, SHARED:] @ merge.T
    if covariance[1, 1] > _UNSEEN**2:  # The image shows one lifetime, which is then the unquenched one.
        return np.log(instrument.mean_ns) - np.array([1, 0]), np.diag([_LOG_PRIOR, _UNSEEN]) ** 2
    pair[0] = min(pair[0], pair[1] - _LEAST_LOG_RATIO * instrument.covariance[-1].any())
    return pair, covariance


def _derived(instrument: Instrument, part: np.ndarray, logs: np.ndarray, donor: float | None) -> np.ndarray:
    """The maps of ``NAMES`` from the short component's ``part`` of the counts, and the log lifetimes.

    Its share f of all photons allows for those outside the window. Amplitudes are proportional to f / τ₁ and
    (1 − f) / τ₂. The FRET efficiency is 1 − τ_amplitude / τ_donor.
    """
    short, long = np.exp(logs)
    seen = np.interp(logs, np.log(instrument.binning.lifetimes_ns), instrument.seen)
    share = part / (part + seen[0] / seen[1] * (1 - part))
    by_amplitude, by_intensity = 1 / (share / short + (1 - share) / long), share * short + (1 - share) * long
    maps = by_intensity, by_amplitude, short, long, by_amplitude * share / short, share
    return np.array(np.broadcast_arrays(*maps, 1 - by_amplitude / (donor or long)))
