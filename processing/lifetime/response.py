"""Instrument responses: a measured one cleaned of its floor, and the families that a fit adjusts."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import ive, ndtr

from flimfuse.core.checks import real_array, shape_text
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_BINS

FWHM_SIGMAS = 2.355
_MAX_KNOTS = 2048
_ESTIMATED_KNOTS = 96
_TAIL_SIGMAS = 2.0  # the time constant of a detector's diffusion tail, in widths of its peak
_TAIL_WIDENING = 1.3  # how far such a tail moves the peak, in σ, and widens it, in σ²
_PULSE_SIGMAS = 4.5  # by which a bin of a measured response must stand above the floor


class Estimated:
    """A Gaussian convolved with a box, of which a share is delayed exponentially.

    The box holds the share √flat of the variance. For a gate it is the gate, longer by the share ``flat``.
    """

    measured = False
    centre_ns = 0.0

    def __init__(self, edge_ns: float, gate_ns: float = 0.0) -> None:
        self.edge_ns, self.gate_ns = edge_ns, gate_ns
        self.sigma_ns = math.hypot(edge_ns, gate_ns / math.sqrt(12))

    def __call__(self, shift_ns: float, width: float, tail: float, flat: float) -> Response:
        # The peak shrinks and moves ahead as the tail grows, so that it keeps its place and width.
        scale = self.edge_ns * math.exp(width) / math.sqrt(1 + _TAIL_WIDENING * tail)
        if self.gate_ns:
            sigma, box = scale, self.gate_ns * (1 + flat)
        else:
            boxed = math.sqrt(flat + 1e-8)
            sigma, box = scale * math.sqrt(1 - boxed), scale * math.sqrt(12 * boxed)
        reach, slow = box / 2 + 4.5 * sigma, _TAIL_SIGMAS * scale
        edges, step = np.linspace(-reach, reach + 6 * slow, _ESTIMATED_KNOTS + 1, retstep=True)
        z = (edges + np.array([[box], [-box]]) / 2) / sigma
        opened, closed = z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)  # the integral of Φ
        prompt = np.maximum(np.diff(opened - closed), 0)
        delays = -np.diff(np.exp(-np.maximum(edges - edges[0] - step / 2, 0) / slow))
        weights = (1 - tail) * prompt + tail * np.convolve(prompt, delays)[: len(prompt)]
        return Response(weights, float(step), shift_ns + edges[0] - _TAIL_WIDENING * tail * scale)


class Measured:
    """A histogram whose peak may be stretched or squeezed while its far tail stays as it is."""

    measured = True

    def __init__(self, response: Response) -> None:
        weights, step = response.weights / response.weights.sum(), response.step_ns
        centre, sigma = peak_of(weights)
        self.centre_ns, self.sigma_ns = response.start_ns + centre * step, sigma * step
        margin = math.ceil(3 * sigma)
        self._edges = response.start_ns + step * np.arange(-margin, len(weights) + margin + 1)
        weights = np.pad(weights, margin)
        self._total = np.append(0.0, np.cumsum(weights))
        # A gate is wide but has sharp edges, and it is they that must be resolved.
        lag = math.ceil(sigma / 4)
        detail = min(sigma, 0.7 * lag * weights.max() / np.abs(weights[lag:] - weights[:-lag]).max())
        self.edge_ns = detail * step
        if detail < 4:  # Flat bins would widen a coarse histogram: slope them, to restore its variance.
            around = np.pad(weights, 1)
            tilt = np.clip((around[2:] - around[:-2]) / 12, -weights / 2, weights / 2)
            self._total = np.append(0.0, np.cumsum(np.column_stack([weights / 2 - tilt, weights / 2 + tilt])))
            self._edges = np.linspace(self._edges[0], self._edges[-1], len(self._total))
        per_bin = 6 if sigma < 1 else 2 if detail < 4 else 1 / math.ceil(detail / 8)
        knots = min(_MAX_KNOTS, math.ceil(per_bin * len(weights))) + 1
        self._times = np.linspace(self._edges[0], self._edges[-1], knots)
        reach = 3 * self.sigma_ns
        self._pull = reach * np.tanh((self._times - self.centre_ns) / reach)

    def __call__(self, shift_ns: float, width: float, tail: float, flat: float) -> Response:
        total = np.interp(self._times + math.expm1(-width) * self._pull, self._edges, self._total)
        return Response(np.diff(total), self._times[1] - self._times[0], self._times[0] + shift_ns)


class Blurred:
    """A measured response that the pixels' scattered delays widen. Unlike a stretch, that keeps its mean."""

    measured = True

    def __init__(self, sharp: Measured) -> None:
        self._sharp = sharp
        self.centre_ns, self.sigma_ns, self.edge_ns = sharp.centre_ns, sharp.sigma_ns, sharp.edge_ns

    def __call__(self, shift_ns: float, width: float, tail: float, flat: float) -> Response:
        sharp = self._sharp(shift_ns, min(width, 0), tail, flat)
        variance = math.expm1(2 * max(width, 0)) * (self.edge_ns / sharp.step_ns) ** 2
        reach = math.ceil(5 * math.sqrt(variance))
        blur = ive(np.arange(-reach, reach + 1), variance)  # the discrete Gaussian, exact however narrow
        return Response(
            np.convolve(sharp.weights, blur), sharp.step_ns, sharp.start_ns - reach * sharp.step_ns
        )


Family = Estimated | Measured | Blurred
"""Responses that differ in delay, log width, share of tail and flatness of top. When all four are zero the
peak is at ``centre_ns``, with the rms width ``sigma_ns``, and its rising edge has the width ``edge_ns``."""


def under_skew(family: Family, skew_ns: float, lined_up: bool) -> Family:
    """The family for pixels that keep most of their skew, unless they are ``lined_up`` one by one."""
    return Blurred(family) if isinstance(family, Measured) and skew_ns and not lined_up else family


def peak_of(weights: np.ndarray) -> tuple[float, float]:
    """The middle of a histogram's highest peak at half its height, and its width there as a σ, in bins."""
    above = np.clip(4 * weights / weights.max() - 1.5, 0, 1)
    peaks = np.cumsum(weights < 0.1 * weights.max())
    above *= peaks == peaks[np.argmax(weights)]
    width = float(above.sum())
    return float(above @ (np.arange(len(weights)) + 0.5)) / width, width / FWHM_SIGMAS


def measured_response(irf: ArrayLike, step_ns: float, period_ns: float) -> Response:
    """An IRF histogram that starts when the cube's bins do, less its dark floor and that floor's noise."""
    weights = np.atleast_1d(np.squeeze(real_array(irf, "IRF"))).astype(np.float64)
    if weights.ndim != 1 or len(weights) > MAX_BINS:
        raise FlimfuseError(
            f"The IRF must be one histogram of up to {MAX_BINS:,} bins, not {shape_text(weights.shape)}."
        )
    if not 1e-6 <= step_ns <= 1e9:
        raise FlimfuseError(f"irf_bin_width_ns must be a time in nanoseconds, not {step_ns:g}.")
    if not np.isfinite(weights).all():
        raise FlimfuseError("The IRF holds NaN or infinite values.")
    if weights.max() <= 0 or weights.min() < -0.2 * weights.max():
        raise FlimfuseError("The IRF is empty or negative; give the histogram of counts.")
    first, last = np.flatnonzero(weights)[[0, -1]]
    pulse = _above_floor(weights[first : last + 1] / weights.max(), last + 1 - first < len(weights) / 2)
    period = math.ceil(period_ns / step_ns - 1e-6)
    if len(pulse) > period:  # What repeats after a period must not count twice.
        running = np.append(0, np.cumsum(pulse))
        ends = np.append(0, pulse[:-period]) + pulse[: len(pulse) - period + 1] + pulse[period - 1 :]
        skipped = int(np.argmax(running[period:] - running[:-period] - ends))  # the most, cut where it is low
        pulse, first = pulse[skipped : skipped + period], first + skipped
    if not pulse.any():
        raise FlimfuseError("The IRF is flat: it shows no pulse above its dark counts.")
    start, end = np.flatnonzero(pulse > 1e-7 * pulse.max())[[0, -1]]
    return Response(pulse[start : end + 1], step_ns, (first + start) * step_ns)


def _above_floor(weights: np.ndarray, alone: bool) -> np.ndarray:
    """``weights`` less their floor, and zero where nothing stands out from it.

    ``alone`` says that most of the histogram was empty, so that these bins may be all pulse.
    """
    if len(weights) < 5 or (alone and weights.min() > 0.5):
        return np.maximum(weights, 0)
    smooth = uniform_filter1d(weights, max(1, len(weights) // 16))
    floor = max(smooth.min(), 0.0) if np.ptp(weights) else weights[0]
    excess = np.maximum(weights - floor, 0)
    if not excess.any():
        return excess
    centre, sigma = peak_of(excess)
    width = math.ceil(FWHM_SIGMAS * sigma)
    if len(weights) < 8 * width:  # Too little beside the pulse to measure a floor's noise.
        if len(weights) > 50 and np.std(np.diff(weights)) > np.std(weights):
            return 0 * excess
        return np.maximum(weights - (0 if alone else floor), 0)
    sides = weights[: max(round(centre - 3 * sigma), 0)], weights[round(centre + 3 * sigma) :]
    lower = min((side for side in sides if len(side)), key=np.mean, default=weights)
    if lower.mean() < np.median(weights) / 4:  # A floor lies on both sides of the pulse, and a tail on one.
        return np.maximum(weights - max(np.median(lower), 0), 0)
    quiet = smooth <= np.median(smooth)
    noise = math.sqrt(np.mean(np.diff(weights, 2, prepend=weights[0], append=weights[-1])[quiet] ** 2) / 6)
    floor = weights[quiet].mean()
    for _ in range(3):
        pulse = np.zeros(len(weights), bool)
        for scale in (1, width | 1, 4 * width + 1):
            least = _PULSE_SIGMAS * noise / math.sqrt(scale) + 1e-9
            pulse |= uniform_filter1d(weights - floor, scale) > least
        pulse = maximum_filter1d(pulse, width | 1)
        floor = weights[~pulse].mean() if not pulse.all() else floor
    return np.maximum(weights - floor, 0) * pulse
