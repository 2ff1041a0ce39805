"""Poisson maximum likelihood for one decay shape in each pixel, by Fisher scoring.

The mean of bin k is cover[k] * (a * shape(x)[k] + b * flat[k]), for a table's row x. The background b and a
delay of the shape are known, or known to within a Gaussian prior.
"""

import math
from typing import Any

import numpy as np

from flimfuse.processing.lifetime.information import FLOOR, nearest_row
from flimfuse.processing.lifetime.kernels import kernel
from flimfuse.processing.lifetime.tables import BINS, CURVE, SHAPE, SHIFT, SLOPE

AMPLITUDE, ROW, BACKGROUND, ROW_VARIANCE, DELAY_VARIANCE = range(5)
DELAY, ROW_BIAS, ROW_BY_BACKGROUND, ROW_BY_DELAY, EXCESS, EXCESS_SCORE, CHI_SQUARE, SHOT_VARIANCE = range(
    5, 13
)
FIELDS = 13
_F: Any = np.float32  # the sums over bins are in single precision, which doubles their speed


@kernel
def solve(
    counts: np.ndarray,
    cover: np.ndarray,
    planes: np.ndarray,
    flat: np.ndarray,
    probe: np.ndarray,
    probe_means: np.ndarray,
    background: np.ndarray,
    background_std: np.ndarray,
    delays: np.ndarray,
    delay_std: float,
    longest_move: float,
    out: np.ndarray,
) -> None:
    """Fit each row of ``counts`` into ``out`` (FIELDS, pixel).

    ``delays`` are those already taken out of the counts. They take one step, of at most ``longest_move``.
    EXCESS is the background that a pixel would add if it were free to, and EXCESS_SCORE that in standard
    errors.
    """
    rows, bins = len(planes), BINS
    for i in range(len(counts)):
        total = seen = probed = probed_flat = _F(0)
        for k in range(bins):
            total += counts[i, k]
            seen += cover[i, k] * flat[k]
            probed += counts[i, k] * probe[k]
            probed_flat += cover[i, k] * flat[k] * probe[k]
        b, sb = background[i], background_std[i]
        a = max(total - b * seen, 0.1 * total, 0.1)
        target, low, width = (probed - b * probed_flat) / a, 0, rows - 1
        while width > 1:
            low += (width >> 1) * (probe_means[low + (width >> 1)] < target)
            width -= width >> 1
        x = low + (target - probe_means[low]) / (probe_means[low + 1] - probe_means[low] + 1e-9)
        x = min(max(x, min(12.0, rows / 8)), rows - 1 - min(8.0, rows / 8))

        limit, previous = 6.0, 0.0
        for attempt in range(24):
            j = nearest_row(x, rows)
            d, half, height, steady = _F(x - j), _F((x - j) / 2), _F(a), _F(b + FLOOR * a)
            ua = ux = ub = us = aa = ax = ab = az = xx = xb = xs = bb = bs = ss = ac = xc = _F(0)
            for k in range(bins):
                curve, u, q = planes[j, CURVE, k], flat[k], planes[j, SHIFT, k]
                p = max(planes[j, SHAPE, k] + d * (planes[j, SLOPE, k] + half * curve), _F(0))
                g = planes[j, SLOPE, k] + d * curve
                inverse = _F(1) / (height * p + steady * u + _F(1e-12))
                r, w = counts[i, k] * inverse - cover[i, k], cover[i, k] * inverse
                ua, ux, ub, us = ua + p * r, ux + g * r, ub + u * r, us + q * r
                wp, wg, wu = w * p, w * g, w * u
                aa, ax, ab, az, ac = aa + wp * p, ax + wp * g, ab + wp * u, az + wp * q, ac + wp * curve
                xx, xb, xs, xc = xx + wg * g, xb + wg * u, xs + wg * q, xc + wg * curve
                bb, bs, ss = bb + wu * u, bs + wu * q, ss + w * q * q

            # Profile out the amplitude, and then the row.
            va = 1 / (aa + 1e-30)
            gx, gb, gs = a * (ux - ax * va * ua), ub - ab * va * ua, a * (us - az * va * ua)
            ixb, ixs = a * (xb - ax * va * ab), a * a * (xs - ax * va * az)
            vx = 1 / (a * a * max(xx - ax * va * ax, 0.0) + 1e-4)
            by_b, by_s = -ixb * vx, -ixs * vx
            gb, gs = gb + by_b * gx, gs + by_s * gx
            ibb = max(bb - ab * va * ab + by_b * ixb, 1e-6 * bb)
            ibs = a * (bs - ab * va * az) + by_b * ixs
            iss = max(a * a * (ss - az * va * az) + by_s * ixs, 0.0)

            # The background moves under its prior.
            vb = pull = db = 0.0
            if sb > 0:
                vb, pull = 1 / (ibb + 1 / (sb * sb)), (background[i] - b) / (sb * sb)
                db = max(vb * (gb + pull), -0.9 * b)
            dx = vx * gx + by_b * db
            if dx * previous < 0 and abs(dx) > 0.5 * abs(previous):
                limit = 0.5 * abs(previous)
            move = min(max(dx, -limit, -x), limit, rows - 1 - x)
            if move != dx:
                db *= abs(move / dx) if 0 < x + move < rows - 1 else 1.0
            da = va * (ua - a * ax * move - ab * db)
            settled = move * move < min(0.09 * vx, 0.25) and db * db <= 0.09 * vb and abs(da) < 0.05 * a
            if attempt < 23 or settled:
                x, b, a, previous = x + move, b + db, max(a + da, 0.2 * a), move
            if settled:
                break

        # So does the delay, with everything else following it.
        ds = vs = 0.0
        with_s = by_s - by_b * vb * ibs
        if delay_std > 0:
            vs = 1 / (max(iss - ibs * vb * ibs, 0.0) + 1 / delay_std**2)
            ds = min(max(vs * (gs - ibs * db - delays[i] / delay_std**2), -longest_move), longest_move)
        variance = vx + by_b * by_b * vb + with_s * with_s * vs
        free = 1 / max(ibb - ibs * vs * ibs, 1e-6 * ibb, 1e-30)
        excess = free * (gb - ibs * ds)

        j = nearest_row(x, rows)
        d, half, height, steady = _F(x - j), _F((x - j) / 2), _F(a), _F(b)
        misfit = expected = _F(0)
        for k in range(bins):
            p = max(planes[j, SHAPE, k] + d * (planes[j, SLOPE, k] + half * planes[j, CURVE, k]), _F(0))
            mean = cover[i, k] * (height * p + steady * flat[k])
            inverse = _F(1) / (mean + _F(0.5))
            misfit += (counts[i, k] - mean) ** 2 * inverse
            expected += mean * inverse

        out[AMPLITUDE, i], out[BACKGROUND, i] = a, max(b - vb * ibs * ds, 0.0)
        out[ROW, i] = min(max(x + with_s * ds, 0.0), rows - 1.0)
        out[ROW_VARIANCE, i], out[DELAY, i], out[DELAY_VARIANCE, i] = variance, ds, vs
        out[ROW_BIAS, i] = vx * ax * va - variance * vx * a * a * (xc - ax * va * ac) / 2
        out[ROW_BY_BACKGROUND, i], out[ROW_BY_DELAY, i], out[SHOT_VARIANCE, i] = by_b, by_s, vx
        out[EXCESS, i], out[EXCESS_SCORE, i] = excess + b - background[i], excess / math.sqrt(free)
        out[CHI_SQUARE, i] = misfit / max(expected - 1.7, 0.3 * expected, 1e-6)
