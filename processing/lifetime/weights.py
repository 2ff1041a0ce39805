"""Weights that turn a pixel's counts into sums, which are unbiased at any number of photons.

The sum Σ w·n over bins has the mean N Σ w·p(τ) for N photons of the decay p(τ). If Σ w·p(τ) = τ for every τ
in a range, it is N times the intensity-weighted lifetime of any mixture within that range. Of such weights,
those with the least noise minimise

    Σ w² μ + Λ · mean over τ of (Σ w·p(τ) − τ)²

for the expected counts μ per photon. Bias and noise then weigh the same in a sum of Λ photons.
"""

from functools import lru_cache

import numpy as np

from flimfuse.processing.lifetime.instrument import LATER, SHAPE, Instrument

ROW_STRIDE = 2  # rows of the table that share their weights
BACKGROUND_RATIOS = 0.004 * 4.0 ** np.arange(6)  # background per photon, for which weights are made
_PHOTONS = 3000.0  # Λ: about what a cell holds in a dim frame
_UNSEEN = 0.1  # of that, for lifetimes that the image is not known to hold
_EXACT = 1e7  # the same for a condition that must hold outright
_SHORTER, _LONGER = 8.0, 1.6  # the range around the expected lifetime, as factors
_MARGIN = 1.2  # by which the range reaches beyond a lifetime that is known to be there
_DELAY_SIGMAS = 1.7
_LEAST_LEAK = 0.004  # through uneven bins and a response that is not quite right
_LEAST_FRACTION = 0.01  # of the image's photons, for a component to widen that range
_SLOWEST = 0.45  # of the window: a slower decay is told from steady light only at a great cost in noise


def longest_ns(instrument: Instrument) -> float:
    """The lifetime up to which the image's decays are expected."""
    present = instrument.components_ns[instrument.fractions >= _LEAST_FRACTION]
    return float(_MARGIN * max(min(present.max(), instrument.binning.period_ns / 2), instrument.mean_ns))


@lru_cache(maxsize=8)
def survey_weights(instrument: Instrument) -> np.ndarray:
    """Weights (bin, sum) that count photons, and sum their lifetimes, contrast, steady light and its noise.

    Steady light has a contrast of zero, and of variance one per photon. Decays add nothing to steady light.
    """
    shapes, flat, mean = _seen(instrument)
    lifetimes, usual = instrument.binning.lifetimes_ns, np.array([instrument.mean_ns])
    late = instrument.jitter_ns * _later(instrument)
    importance = np.append(_importance(instrument, usual), np.full(len(late), _PHOTONS))
    wanted = np.append(lifetimes - usual, np.zeros(len(late)))
    lifetime = _least_noise(mean, np.vstack([shapes, late]), importance, wanted) + usual
    steady = _blind_to_decays(instrument, late / 10, flat)
    template = instrument.shapes(np.array([max(instrument.mean_ns, instrument.binning.span_ns / 8)]))[0]
    contrast = template / (instrument.binning.flat + 1e-30)
    contrast -= contrast @ flat / flat.sum()
    contrast /= np.sqrt(contrast**2 @ flat / flat.sum()) + 1e-30
    return np.column_stack([np.ones(len(flat)), lifetime, contrast, steady, steady**2]).astype(np.float32)


def steady_leaks(instrument: Instrument) -> tuple[float, float]:
    """The share of a decay that the survey may take for steady light: of one of the image's, and of any.

    Each stands for a standard error, and so is a third of the worst case.
    """
    leaks, present = np.abs(_seen(instrument)[0] @ survey_weights(instrument)[:, 3]) / 3, _present(instrument)
    possible = present | (instrument.binning.lifetimes_ns <= _SLOWEST * instrument.binning.span_ns)
    return _LEAST_LEAK + float(leaks[present].max(initial=0)), _LEAST_LEAK + float(leaks[possible].max())


def delay_weights(instrument: Instrument) -> np.ndarray:
    """Weights that sum to photons × delay, whatever the steady light or the lifetime."""
    # A very fast component adds to the rise just what an earlier clock does, so it cannot be left out.
    fastest = min(2.5 * instrument.edge_ns, instrument.mean_ns / 2)
    wanted, edge = instrument.fractions @ _later(instrument), instrument.edge_ns
    return (edge * _blind_to_decays(instrument, _seen(instrument)[1], edge * wanted, fastest)).astype(
        np.float32
    )


@lru_cache(maxsize=8)
def lifetime_weights(instrument: Instrument) -> np.ndarray:
    """Weights (row / ROW_STRIDE, background ratio, bin) that sum to photons × (lifetime − the row's)."""
    shapes, flat, _ = _seen(instrument)
    lifetimes = instrument.binning.lifetimes_ns
    expected = lifetimes[::ROW_STRIDE]
    means = shapes[::ROW_STRIDE, None] + BACKGROUND_RATIOS[:, None] * flat
    importance, wanted = _importance(instrument, expected), lifetimes - expected[:, None]
    if instrument.lined_up:  # Faint pixels are not, and a delay must only add to their lifetime.
        delays = instrument.skew_ns * np.array([0, -_DELAY_SIGMAS, _DELAY_SIGMAS])
        shapes = np.vstack([instrument.shapes(lifetimes, delay) * instrument.cover for delay in delays])
        importance, wanted = np.tile(importance / 3, 3), np.hstack([wanted + delay for delay in delays])
    return _least_noise(means, shapes, importance[:, None], wanted[:, None]).astype(np.float32)


def _least_noise(
    mean: np.ndarray, shapes: np.ndarray, importance: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Minimise Σ w² mean + Σ importance (shapes·w − wanted)². Leading axes broadcast."""
    weighted = shapes.T * importance[..., None, :]
    matrix = weighted @ shapes + (mean[..., None] + 1e-9) * np.eye(shapes.shape[1])
    return np.linalg.solve(matrix, weighted @ wanted[..., None])[..., 0]


def _seen(instrument: Instrument) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's decays, steady light, and the image's decay on some of it, under the mean cover."""
    flat = instrument.binning.flat * instrument.cover
    mean = instrument.mean_shape * instrument.cover + BACKGROUND_RATIOS[2] * flat
    return instrument.table[:, SHAPE] * instrument.cover.astype(float), flat, mean


def _present(instrument: Instrument) -> np.ndarray:
    """A mask of the table's lifetimes that lie among the image's."""
    shortest = instrument.components_ns[instrument.fractions >= _LEAST_FRACTION].min() / _MARGIN
    return (shortest <= instrument.binning.lifetimes_ns) & (
        instrument.binning.lifetimes_ns <= longest_ns(instrument)
    )


def _later(instrument: Instrument) -> np.ndarray:
    """The derivatives of the image's components by delay."""
    rows = np.rint(instrument.row_of(instrument.components_ns)).astype(np.intp)
    return instrument.table[rows, LATER] * instrument.cover


def _importance(instrument: Instrument, expected_ns: np.ndarray) -> np.ndarray:
    """Λ spread over the table's lifetimes, for each expected one."""
    lifetimes, expected = instrument.binning.lifetimes_ns, expected_ns[:, None]
    slowest = _SLOWEST * instrument.binning.span_ns
    upper = np.minimum(_LONGER * expected, slowest)
    upper = np.maximum(upper, np.maximum(_MARGIN * expected, min(longest_ns(instrument), slowest)))
    lower = np.minimum(np.maximum(expected / _SHORTER, instrument.edge_ns), expected / 1.5)
    inside = (lower <= lifetimes) & (lifetimes <= upper)
    near = np.abs(np.log(lifetimes / expected)) < 0.2
    return _PHOTONS * (inside / inside.sum(axis=1, keepdims=True) + near)


def _blind_to_decays(
    instrument: Instrument, others: np.ndarray, wanted: np.ndarray, fastest_ns: float = 0.0
) -> np.ndarray:
    """Weights that give 1 for ``wanted``, and 0 for ``others`` and for any decay."""
    (shapes, _, mean), lifetimes = _seen(instrument), instrument.binning.lifetimes_ns
    slowest = max(_SLOWEST * instrument.binning.span_ns, longest_ns(instrument))
    inside = (fastest_ns <= lifetimes) & (lifetimes <= slowest)
    decays = shapes[inside]
    exact = np.vstack([instrument.mean_shape * instrument.cover, others, wanted])
    importance = np.append(
        _PHOTONS * np.where(_present(instrument), 1, _UNSEEN)[inside], np.full(len(exact), _EXACT)
    )
    return _least_noise(mean, np.vstack([decays, exact]), importance, np.eye(len(importance))[-1])
