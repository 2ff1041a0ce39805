"""Weights that turn a pixel's counts into sums, which are unbiased at any number of photons.

The sum Σ w·n over bins has the mean N Σ w·p(τ) for N photons of the decay p(τ). If Σ w·p(τ) = τ for every τ
in a range, it is N times the intensity-weighted lifetime of any mixture within that range. Of such weights,
those with the least noise minimise

    Σ w² μ + Λ · mean over τ of (Σ w·p(τ) − τ)²

for the expected counts μ per photon. Bias and noise then weigh the same in a sum of Λ photons.
"""

from functools import lru_cache

import numpy as np

from flimfuse.processing.lifetime.instrument import SHAPE, Instrument

ROW_STRIDE = 2  # rows of the table that share their weights
RATIOS = 0.004 * 4.0 ** np.arange(6)  # the backgrounds per photon for which weights are made
_PHOTONS = 3000.0  # Λ: about what a cell holds in a dim frame
_PIXEL_PHOTONS = 300.0  # the same for a pixel's own value, which is averaged over few pixels and frames
_UNSEEN, _EXACT = 300.0, 1e7  # the same for lifetimes that the image is not known to hold, and for a must
_KNOWN = 6  # times that for the image's own components, whose bias every region would share
_SHORTER, _LONGER = 8.0, 1.6  # the range around the expected lifetime, as factors
_MARGIN = 1.2  # by which it reaches beyond a lifetime that is known to be there
SLOWEST = 0.45  # of the window: a slower decay is told from steady light only at a great cost in noise
_LEAST_FRACTION = 0.01  # of the image's photons, for a component to widen the range
_LEAST_LEAK = 0.004  # of a decay into steady light, through uneven bins and a response that is not exact
_DELAYS = np.array([0, -1.7, 1.7])  # in units of the skew, which these three stand for


def longest_ns(instrument: Instrument) -> float:
    """The lifetime up to which the image's decays are expected."""
    present = instrument.components_ns[instrument.fractions >= _LEAST_FRACTION]
    return float(_MARGIN * max(min(present.max(), instrument.binning.period_ns / 2), instrument.mean_ns))


@lru_cache(maxsize=8)
def lifetime_weights(instrument: Instrument) -> np.ndarray:
    """Weights (row / ROW_STRIDE, ratio, pixel's or region's, bin) for photons × (lifetime − the row's)."""
    (shapes, flat, _), lifetimes = _seen(instrument), instrument.binning.lifetimes_ns
    means, expected = shapes[::ROW_STRIDE, None] + RATIOS[:, None] * flat, lifetimes[::ROW_STRIDE, None]
    importance, wanted = _importance(instrument, expected), lifetimes - expected
    if instrument.lined_up:  # Faint pixels are not, and a delay must do no more than add to their lifetime.
        delays = instrument.skew_ns * _DELAYS
        shapes = np.vstack([instrument.shapes(lifetimes, delay) * instrument.cover for delay in delays])
        importance, wanted = np.tile(importance / 3, 3), np.hstack([wanted + delay for delay in delays])
    importance = importance[:, None, None] * [[_PIXEL_PHOTONS], [_PHOTONS]]
    return _least_noise(means[:, :, None], shapes, importance, wanted[:, None, None])


@lru_cache(maxsize=8)
def survey_weights(instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
    """Weights (bin, sum) that count photons, and sum their lifetimes, contrast, steady light and its noise.

    Steady light has a contrast of zero, and of variance one per photon. The share of a decay that leaks into
    the steady light comes second: for the image's own decays and for any, each as a third of the worst.
    """
    (shapes, flat, mean), usual, binning = _seen(instrument), instrument.mean_ns, instrument.binning
    late = instrument.jitter_ns * instrument.later * instrument.cover
    importance = _PHOTONS * np.append(_importance(instrument, np.array([[usual]])), np.ones(len(late)))
    wanted = np.append(binning.lifetimes_ns - usual, np.zeros(len(late)))
    lifetime = _least_noise(mean, np.vstack([shapes, late]), importance, wanted) + usual
    contrast = instrument.shapes(np.array([max(usual, binning.span_ns / 8)]))[0] / (binning.flat + 1e-30)
    contrast -= contrast @ flat / flat.sum()
    contrast /= np.sqrt(contrast**2 @ flat / flat.sum()) + 1e-30
    steady = _blind_to_decays(instrument, late / 10, flat)
    leaks = [_LEAST_LEAK + np.abs(shapes[mask] @ steady).max(initial=0) / 3 for mask in _ranges(instrument)]
    weights = np.column_stack([np.ones(len(flat)), lifetime, contrast, steady, steady**2])
    return weights.astype(np.float32), np.array(leaks, np.float32)


@lru_cache(maxsize=8)
def skew_leak(instrument: Instrument) -> float:
    """The share of a decay that passes for steady light in a pixel that is not lined up."""
    delayed = [instrument.shapes(instrument.components_ns, delay) for delay in instrument.skew_ns * _DELAYS]
    shape = instrument.fractions @ np.mean(delayed, axis=0) * instrument.cover
    return abs(float(shape @ survey_weights(instrument)[0][:, 3]))


def delay_weights(instrument: Instrument) -> np.ndarray:
    """Weights that sum to photons × delay. A very fast component looks like an early clock even to them."""
    edge, later = instrument.edge_ns, instrument.fractions @ instrument.later * instrument.cover
    fastest = min(2.5 * edge, instrument.mean_ns / 2)
    return edge * _blind_to_decays(instrument, _seen(instrument)[1], edge * later, fastest)


def _blind_to_decays(
    instrument: Instrument, others: np.ndarray, wanted: np.ndarray, fastest_ns: float = 0.0
) -> np.ndarray:
    """Weights that give 1 for ``wanted``, and 0 for ``others`` and for any decay."""
    (shapes, _, mean), (present, possible) = _seen(instrument), _ranges(instrument)
    importance = np.where(present, _PHOTONS, _UNSEEN * possible)
    importance[instrument.binning.lifetimes_ns < fastest_ns] = 0
    exact = np.vstack([instrument.mean_shape * instrument.cover, others, wanted])
    importance = np.append(importance, np.full(len(exact), _EXACT))
    return _least_noise(mean, np.vstack([shapes, exact]), importance, np.eye(len(importance))[-1])


def _least_noise(
    mean: np.ndarray, shapes: np.ndarray, importance: np.ndarray, goal: np.ndarray
) -> np.ndarray:
    """Minimise Σ w² mean + Σ importance (shapes·w − goal)². Leading axes broadcast."""
    weighted = shapes.T * importance[..., None, :]
    matrix = weighted @ shapes + (mean[..., None] + 1e-9) * np.eye(shapes.shape[1])
    return np.linalg.solve(matrix, weighted @ goal[..., None])[..., 0].astype(np.float32)


def _seen(instrument: Instrument) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's decays, steady light, and the image's decay on some of it, under the mean cover."""
    cover = instrument.cover.astype(float)
    flat = instrument.binning.flat * cover
    return instrument.table[:, SHAPE] * cover, flat, instrument.mean_shape * cover + RATIOS[2] * flat


def _ranges(instrument: Instrument) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the table's lifetimes that lie among the image's, and of all that it could hold."""
    lifetimes, known = instrument.binning.lifetimes_ns, instrument.fractions >= _LEAST_FRACTION
    shortest, longest = instrument.components_ns[known].min() / _MARGIN, longest_ns(instrument)
    present = (shortest <= lifetimes) & (lifetimes <= longest)
    return present, lifetimes <= max(SLOWEST * instrument.binning.span_ns, longest)


def _importance(instrument: Instrument, expected: np.ndarray) -> np.ndarray:
    """Each lifetime's share of Λ, for each expected one. Those next to it or to a component get more."""
    lifetimes, slowest = instrument.binning.lifetimes_ns, SLOWEST * instrument.binning.span_ns
    upper = np.maximum(_LONGER * expected, longest_ns(instrument)).clip(None, slowest)
    lower = np.maximum(expected / _SHORTER, instrument.edge_ns).clip(None, expected / _LONGER)
    near = (expected / _MARGIN <= lifetimes) & (lifetimes <= _MARGIN * expected)
    inside = near | ((lower <= lifetimes) & (lifetimes <= upper))
    apart = np.abs(np.arange(len(lifetimes))[:, None] - instrument.row_of(instrument.components_ns))
    known = _KNOWN * ((apart < 1) @ instrument.fractions) * inside
    return inside / inside.sum(axis=1, keepdims=True) + near + known
