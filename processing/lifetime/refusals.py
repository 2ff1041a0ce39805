"""Data that would give a confident wrong lifetime, recognised from the pooled decay and refused by name."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from flimfuse.core.decay import Response
from flimfuse.core.errors import UnfitData
from flimfuse.processing.lifetime.first_guess import Guess, fall_time, first_guess, rise_sigma
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.window import LEAST_BINS

_CLEAR_SIGMAS = 10.0  # by which a sign must stand out from noise: a refusal must never be bad luck
_LEAST_DEPTH = 0.4  # of the peak; the edges of dark pixels' windows and uneven bins make shallower waves
_LEAST_CEILING = 15  # the fullest count of a 4-bit counter
_CHECKED_PIXELS = 64
_SLOWEST_RESPONSE_NS = 0.7  # from 80% to 20%: a detector's tail is over sooner, a dye of 0.5 ns is not
_LOPSIDED = 4.0  # fall time over rise time, beyond which a peak is a decay


def refuse_clipped(sensor: Sensor) -> None:
    """Noise seldom gives the fullest count twice in one pixel; a ceiling gives it again and again."""
    at_peak = sensor.counts[:, np.argmax(sensor.pooled * sensor.live)].copy()
    if at_peak.max() < _LEAST_CEILING:
        return
    rows = sensor.counts[np.flatnonzero(at_peak == at_peak.max())[:_CHECKED_PIXELS]]
    ceiling = int(at_peak.max())
    full = (rows == ceiling).sum(axis=1)
    # A hot pixel that is full from end to end holds no decay to spoil.
    cut = (rows.max(axis=1) == ceiling) & (full < 0.8 * sensor.counted_share * sensor.live.sum())
    repeats, just_below = np.sum(full[cut] - 1), np.sum(rows[cut] >= ceiling - 3) - full[cut].sum()
    if repeats > 2 * just_below + 8:
        raise UnfitData(
            f"The counts are clipped at {ceiling:,}, which flattens the decay's peak: "
            "expose for less time, or save the counts with more bits."
        )


def refuse_several_pulses(sensor: Sensor, pooled: np.ndarray) -> None:
    """Look for two rises, from the decay's lowest third to its highest, well within one period."""
    size = max(1, len(pooled) // 40)
    smooth = uniform_filter1d(pooled, size, mode="nearest")
    height = np.ptp(smooth)
    if height <= max(_LEAST_DEPTH * smooth.max(), 2 * _CLEAR_SIGMAS * np.sqrt(abs(smooth.max()) / size)):
        return
    third = np.append(0, np.minimum(3 * (smooth - smooth.min()) // height, 2))  # It may open on a pulse.
    extremes = np.flatnonzero(third != 1)
    gaps = np.diff(extremes[1:][np.diff(third[extremes]) > 0])
    gap = round(gaps.mean()) if len(gaps) else 0
    # A reflection rises too, but does not repeat the whole decay.
    near = LEAST_BINS <= gap < 0.6 * sensor.period_ns / sensor.bin_width_ns
    if near and np.mean(np.abs(smooth[gap:] - smooth[:-gap])) < height / 12:
        raise UnfitData(
            f"The decay shows several pulses, {gap * sensor.bin_width_ns:.3g} ns apart, in the stated period "
            f"of {sensor.period_ns:g} ns: correct period_ns (--period-ns), or the bin width."
        )


def refuse_reversed(sensor: Sensor, pooled: np.ndarray, forwards: Guess) -> None:
    """A decay rises fast and falls slowly. See if the mirror image is far better explained as one."""
    if np.ptp(pooled) < _LEAST_DEPTH * pooled.max():
        return
    backwards = first_guess(sensor, None, pooled[::-1])
    if backwards and forwards.unexplained > 3 * backwards.unexplained + _CLEAR_SIGMAS**2:
        raise UnfitData(
            "Time runs backwards in this cube: its decay rises slowly and ends at once. "
            "Change reverse_time (--reverse-time)."
        )


def refuse_dye_as_irf(sensor: Sensor, pooled: np.ndarray, response: Response) -> None:
    """No decay can rise much faster than its response ends."""
    weights = np.pad(response.weights, (1, len(response.weights)))
    weights = uniform_filter1d(weights, max(1, len(weights) // 128))
    fall, rise = (response.step_ns * fall_time(curve) for curve in (weights, weights[::-1]))
    sample_rise = sensor.bin_width_ns * rise_sigma(pooled)
    if fall > max(_SLOWEST_RESPONSE_NS, _LOPSIDED * rise, _LOPSIDED * sample_rise):
        raise UnfitData(
            f"The IRF is a dye's decay: it takes {fall:.2g} ns to fall, far longer than the sample takes to "
            "rise. Give the histogram of scattered laser light, or none, or calibrate on the dye."
        )
