"""The two per-pixel loops for one exponential: a photon sum, and maximum likelihood.

In both the mean of bin k is μ = cover · (a · p(x) + b · flat), for the decay p at the table's fractional row
x and a known background b. Sums over bins are in single precision, which doubles their speed.
"""

from typing import Any

import numpy as np

from flimfuse.processing.lifetime.binning import BINS
from flimfuse.processing.lifetime.instrument import CURVE, LATER, SHAPE, SLOPE
from flimfuse.processing.lifetime.kernels import kernel

_F: Any = np.float32
_MOST_STEPS = 24
_LONGEST_STEP = 6.0  # rows, about a factor of 2 in lifetime
_SETTLED = 0.4  # standard errors: a scoring step this short leaves an error of a few per cent of one
_FEW_COUNTS = 0.5  # added to χ²'s denominators, so that one photon in an empty bin does not swamp it


@kernel
def photon_sums(
    counts: np.ndarray,
    cover: np.ndarray,
    table: np.ndarray,
    flat: np.ndarray,
    weights: np.ndarray,
    choice: np.ndarray,
    rows: np.ndarray,
    background: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum each pixel's counts n with ``weights[choice]``, less their mean over its decay p, which gives w.

    ``out`` is (8, pixel): Σ w·n; Σ w·flat and Σ w·∂p/∂delay; the variances Σ w²·n, Σ w²·p and Σ w²·flat;
    Σ flat; and the reduced χ². Shapes are weighted by the cover, and p is scaled to one photon.
    """
    for i in range(len(counts)):
        j, c = min(max(int(rows[i] + 0.5), 1), len(table) - 2), choice[i]
        past = _F(rows[i] - j)
        total = seen = steady = centre = _F(0)
        for k in range(BINS):
            p = table[j, SHAPE, k] + past * (table[j, SLOPE, k] + past / _F(2) * table[j, CURVE, k])
            total, steady = total + counts[i, k], steady + cover[i, k] * flat[k]
            seen, centre = seen + cover[i, k] * p, centre + cover[i, k] * p * weights[c, k]
        per_photon = _F(1) / (seen + _F(1e-20))
        centre, b = centre * per_photon, max(background[i], _F(0))
        a = max(total - b * steady, _F(0)) * per_photon
        of_counts = of_flat = of_delay = by_counts = by_decay = by_flat = misfit = freedom = _F(0)
        for k in range(BINS):
            p = table[j, SHAPE, k] + past * (table[j, SLOPE, k] + past / _F(2) * table[j, CURVE, k])
            w, n = weights[c, k] - centre, counts[i, k]
            open_w = cover[i, k] * w
            of_counts, by_counts = of_counts + w * n, by_counts + w * w * n
            of_flat, by_flat = of_flat + open_w * flat[k], by_flat + open_w * w * flat[k]
            of_delay, by_decay = of_delay + open_w * table[j, LATER, k], by_decay + open_w * w * p
            mean = cover[i, k] * (a * max(p, _F(0)) + b * flat[k])
            inverse = _F(1) / (mean + _F(_FEW_COUNTS))
            misfit, freedom = misfit + (n - mean) * (n - mean) * inverse, freedom + mean * inverse
        out[0, i], out[1, i], out[2, i] = of_counts, of_flat, of_delay * per_photon
        out[3, i], out[4, i], out[5, i] = by_counts, abs(by_decay) * per_photon, by_flat
        out[6, i], out[7, i] = steady, misfit / max(freedom - _F(1), freedom / _F(2), _F(1e-6))


@kernel
def maximise(
    counts: np.ndarray,
    cover: np.ndarray,
    table: np.ndarray,
    flat: np.ndarray,
    other: np.ndarray,
    pixels: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Poisson maximum likelihood by Fisher scoring, from (amplitude, row, background) in ``start``.

    The score is U_r = Σ (n / μ − 1) ∂μ/∂r and the information I_rs = Σ ∂μ/∂r ∂μ/∂s / μ. ``other`` (row, bin)
    is ∂μ by a further value, which is not fitted. The result has the fields of ``likelihood.OwnFit``.
    """
    out, last = np.empty((7, len(pixels)), np.float32), len(table) - 1
    for n in range(len(pixels)):
        i, a, x, b = pixels[n], np.float64(start[0, n]), np.float64(start[1, n]), start[2, n]
        limit, move = _LONGEST_STEP, 0.0
        for _ in range(_MOST_STEPS):
            j = min(max(int(x + 0.5), 1), last - 1)
            past, height = _F(x - j), _F(a)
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
            if step * move < 0 and 2 * abs(step) > abs(move):
                limit = abs(move) / 2  # The steps would circle.
            move = min(max(step, -limit, -x), limit, last - x)
            growth = per_a * (ua - a * ax * move)
            x, a = x + move, max(a + growth, a / 5)
            if move**2 < min(_SETTLED**2 * variance, 0.5) and abs(growth) < a / 20:
                break
        out[0, n], out[1, n], out[2, n], out[3, n], out[4, n] = a, x, variance, bias, -variance * coupling
        out[5, n] = uo - ao * per_a * ua - coupling * step
        out[6, n] = max(oo - ao * per_a * ao - variance * coupling**2, 1e-6 * oo) + 1e-20
    return out
