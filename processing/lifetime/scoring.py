"""The two per-pixel loops for one exponential: a photon sum, and maximum likelihood.

In both the mean of bin k is μ = cover · (a · p(x) + b · flat), for the decay p at the table's fractional row
x and a known background b. Sums over bins are in single precision, which doubles their speed.
"""

from typing import Any, NamedTuple

import numpy as np

from flimfuse.core.kernels import inlined, kernel
from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime.binning import BINS
from flimfuse.processing.lifetime.instrument import CURVE, LATER, SHAPE, SLOPE, Instrument

_F: Any = np.float32
_BLOCK = 3072  # pixels, whose counts and cover fit the processor's second cache
_MOST_STEPS, _BACKGROUND_STEPS = 24, 5
_LONGEST_STEP = 6.0  # rows, about a factor of 2 in lifetime
_SETTLED = 0.6  # standard errors: a scoring step this short leaves an error of under a tenth of one
FEW_COUNTS = 0.5  # added to χ²'s denominators, so that one photon in an empty bin does not swamp it


class PhotonSums(NamedTuple):
    """For weights w less their mean over the decay p of one photon: Σ w·n, Σ w·flat and Σ w·∂p/∂delay; the
    variances Σ w²·n, Σ w²·p and Σ w²·flat; Σ flat; and the reduced χ². Shapes are weighted by the cover.
    The last is Σ w·n, Σ w·flat and Σ w²·n again, for the weights of regions."""

    of_counts: np.ndarray
    of_flat: np.ndarray
    of_delay: np.ndarray
    count_variance: np.ndarray
    decay_variance: np.ndarray
    flat_variance: np.ndarray
    steady: np.ndarray
    chi_square: np.ndarray
    for_regions: np.ndarray


def photon_sums(
    instrument: Instrument, counts: np.ndarray, cover: np.ndarray, weights: np.ndarray, *each: np.ndarray
) -> PhotonSums:
    """``each`` pixel has a choice among the ``weights``, a row of the table, and a background."""
    shapes = instrument.table, instrument.binning.flat, weights.reshape(-1, 2, BINS)
    out = np.empty((len(PhotonSums._fields) + 2, len(counts)), np.float32)
    in_blocks(lambda part: _sum_photons(part, (counts, cover, *each), shapes, out), len(counts), _BLOCK)
    return PhotonSums._make([*out[:-3], out[-3:]])


@kernel
def _sum_photons(part: slice, pixels: tuple, shapes: tuple, out: np.ndarray) -> None:
    (counts, cover, choice, rows, background), (table, flat, weights) = pixels, shapes
    span = range(np.uint64(part.start), np.uint64(part.stop))
    for i in span:  # In a loop of its own, so that the processor overlaps one pixel with the next.
        (j, past), c = _nearest_row(rows[i], len(table)), choice[i]
        total = seen = steady = centre = middle = _F(0)
        for k in range(BINS):
            p = table[j, SHAPE, k] + past * (table[j, SLOPE, k] + past / _F(2) * table[j, CURVE, k])
            total, steady = total + counts[i, k], steady + cover[i, k] * flat[k]
            p *= cover[i, k]
            seen, centre, middle = seen + p, centre + p * weights[c, 0, k], middle + p * weights[c, 1, k]
        out[0, i], out[1, i], out[2, i], out[3, i], out[6, i] = total, seen, centre, middle, steady
    for i in span:
        (j, past), c = _nearest_row(rows[i], len(table)), choice[i]
        per_photon, b = _F(1) / (out[1, i] + _F(1e-20)), max(background[i], _F(0))
        centre, middle = out[2, i] * per_photon, out[3, i] * per_photon
        a = max(out[0, i] - b * out[6, i], _F(0)) * per_photon
        of_counts = of_flat = of_delay = by_counts = by_decay = by_flat = misfit = freedom = _F(0)
        region_counts = region_flat = region_squares = _F(0)
        for k in range(BINS):
            p = table[j, SHAPE, k] + past * (table[j, SLOPE, k] + past / _F(2) * table[j, CURVE, k])
            w, v, n = weights[c, 0, k] - centre, weights[c, 1, k] - middle, counts[i, k]
            open_w, region_flat = cover[i, k] * w, region_flat + cover[i, k] * flat[k] * v
            region_counts, region_squares = region_counts + v * n, region_squares + v * v * n
            of_counts, by_counts = of_counts + w * n, by_counts + w * w * n
            of_flat, by_flat = of_flat + open_w * flat[k], by_flat + open_w * w * flat[k]
            of_delay, by_decay = of_delay + open_w * table[j, LATER, k], by_decay + open_w * w * p
            mean = cover[i, k] * (a * max(p, _F(0)) + b * flat[k])
            inverse = _F(1) / (mean + _F(FEW_COUNTS))
            misfit, freedom = misfit + (n - mean) * (n - mean) * inverse, freedom + mean * inverse
        out[0, i], out[1, i], out[2, i] = of_counts, of_flat, of_delay * per_photon
        out[3, i], out[4, i], out[5, i] = by_counts, abs(by_decay) * per_photon, by_flat
        out[7, i] = misfit / max(freedom - _F(1), freedom / _F(2), _F(1e-6))
        out[8, i], out[9, i], out[10, i] = region_counts, region_flat, region_squares


@inlined
def _nearest_row(row: float, rows: int) -> tuple[Any, float]:
    """The table's row whose parabola serves a fractional one, and how far past it that lies."""
    nearest = np.uint32(min(max(int(row + _F(0.5)), 1), rows - 2))
    return nearest, _F(row - _F(nearest))


class OwnFit(NamedTuple):
    """The maximum-likelihood amplitude and row, with the row's variance and its bias of order 1/N (Cox and
    Snell 1968). The rest concern the background or, if ``late``, amplitude × delay: how the row follows it,
    and its score and information with the decay profiled out."""

    amplitude: np.ndarray
    row: np.ndarray
    variance: np.ndarray
    bias: np.ndarray
    slope: np.ndarray
    score: np.ndarray
    information: np.ndarray


def fit_own(instrument: Instrument, data: tuple, chosen: np.ndarray, start: tuple, late: bool) -> OwnFit:
    """``data`` are counts and cover. ``start`` is the chosen pixels' photons, rows and fixed backgrounds."""
    table, flat = instrument.table, instrument.binning.flat
    other = table[:, LATER].copy() if late else np.tile(flat, (len(table), 1))
    first = np.maximum(np.array(start, np.float32), np.array([[1e-3], [0], [0]], np.float32))

    def work(part: slice) -> np.ndarray:
        out = np.zeros((len(OwnFit._fields), len(chosen[part])), np.float32)
        out[:2], steps = first[:2, part], np.full((2, out.shape[1]), [[_LONGEST_STEP], [0]])
        pixels = *data, chosen[part], first[2, part], np.arange(out.shape[1], dtype=np.uint32), *steps
        _maximise(pixels, table, flat, other, out)
        return out

    return OwnFit(*np.hstack(in_blocks(work, len(chosen), _BLOCK) or [work(slice(0))]))


def own_background(
    instrument: Instrument, counts: np.ndarray, cover: np.ndarray, chosen: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen pixels' backgrounds when each is free, from a start at ``level``, and their variances."""
    totals, seen = counts[chosen].sum(axis=1), cover[chosen] @ instrument.binning.flat + 1e-9
    rows = np.full(len(chosen), instrument.row_of(np.array(instrument.mean_ns)))
    for _ in range(_BACKGROUND_STEPS):
        level = level.clip(0.01 * totals / seen, 0.99 * totals / seen)
        fit = fit_own(instrument, (counts, cover), chosen, (totals - level * seen, rows, level), late=False)
        step = (fit.score / fit.information).clip(-0.7 * level, 0.5 * (totals / seen - level))
        level, rows = level + step, fit.row
    return level, 1 / fit.information


@kernel
def _maximise(data: tuple, table: np.ndarray, flat: np.ndarray, other: np.ndarray, out: np.ndarray) -> None:
    """Poisson maximum likelihood by Fisher scoring. ``out`` has the fields of ``OwnFit``, and the start.

    The score is U_r = Σ (n / μ − 1) ∂μ/∂r and the information I_rs = Σ ∂μ/∂r ∂μ/∂s / μ. ``other`` (row, bin)
    is ∂μ by a further value, which is not fitted.
    """
    counts, cover, pixels, background, moving, limits, moves = data
    left, last = len(pixels), len(table) - 1
    for _ in range(_MOST_STEPS):  # Pixels step in turn, so that the processor overlaps one with the next.
        stepping, left = moving[:left], 0
        for n in stepping:
            i, height, b = np.uint64(pixels[n]), out[0, n], background[n]
            (j, past), a, x = _nearest_row(out[1, n], len(table)), np.float64(height), np.float64(out[1, n])
            # The letters are for derivatives by amplitude, the row (x), the row twice (c) and the other.
            ua = ux = uo = aa = ax = ac = ao = xx = xc = xo = oo = _F(0)
            for k in range(BINS):
                curve, o = table[j, CURVE, k], other[j, k]
                p = max(table[j, SHAPE, k] + past * (table[j, SLOPE, k] + past / _F(2) * curve), _F(0))
                slope = table[j, SLOPE, k] + past * curve
                inverse = _F(1) / (height * p + b * flat[k] + _F(1e-9))
                residual, weight = counts[i, k] * inverse - cover[i, k], cover[i, k] * inverse
                ua, ux, uo = ua + p * residual, ux + slope * residual, uo + o * residual
                wp, wx = weight * p, weight * slope
                aa, ax, ac, ao = aa + wp * p, ax + wp * slope, ac + wp * curve, ao + wp * o
                xx, xc, xo, oo = xx + wx * slope, xc + wx * curve, xo + wx * o, oo + weight * o * o

            # With the amplitude profiled out, the row's variance is 1 / (I_xx − I_ax² / I_aa).
            per_a = 1 / (aa + 1e-30)
            variance = 1 / (a * a * max(xx - ax * per_a * ax, 0.0) + 1e-4)
            step, coupling = variance * a * (ux - ax * per_a * ua), a * (xo - ax * per_a * ao)
            bias = variance * (ax * per_a - variance * a * a * (xc - ax * per_a * ac) / 2)
            if step * moves[n] < 0 and 2 * abs(step) > abs(moves[n]):
                limits[n] = abs(moves[n]) / 2  # The steps would circle.
            moves[n] = move = min(max(step, -limits[n], -x), limits[n], last - x)
            growth, moving[left] = per_a * (ua - a * ax * move), n
            out[0, n], out[1, n], out[2, n], out[3, n] = max(a + growth, a / 5), x + move, variance, bias
            out[4, n], out[5, n] = -variance * coupling, uo - ao * per_a * ua - coupling * step
            out[6, n] = max(oo - ao * per_a * ao - variance * coupling**2, 1e-6 * oo) + 1e-20
            left += (move**2 >= min(_SETTLED**2 * variance, 0.5)) | (abs(growth) >= out[0, n] / 20)
