"""A cube together with what is known of the sensor that took it, read out on bins common to all pixels."""

import math
from functools import lru_cache

import numpy as np

from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime import histograms
from flimfuse.processing.lifetime.window import LEAST_BINS, counted_span, included_bins, live_span, spikes

_BLOCK = 12288  # pixels; the sums over so many 16-bit counts fit in 32 bits
_MOST_CUTS_KEPT = 2**24  # as for 512 × 512 pixels, whose cuts take 90 MB
_SLIGHT_PILE_UP = 2e-3  # photons a pulse, at which the decay's end is thinned by as much


def arrivals(detected: np.ndarray, readouts: int | None) -> np.ndarray:
    """Photons that reached a pixel which keeps one a readout: -R ln(1 - n / R) for n counts in R readouts."""
    if readouts is None:
        return detected
    return -readouts * np.log1p(-np.minimum(detected / readouts, 1 - max(0.5 / readouts, 1e-6)))


class Sensor:
    """Checked counts of any leading shape, as a list of pixels.

    ``live`` marks the usable bins, ``pooled`` is the sum over pixels and ``window_ns`` the common time in
    which pixels count. ``totals`` are each pixel's counts in live bins, and ``kept`` the share of its photons
    that pile-up left. ``gate_ns`` is 0 unless the bins are gates.
    """

    def __init__(
        self,
        counts: np.ndarray,
        bin_width_ns: float,
        period_ns: float,
        included: np.ndarray | None = None,
        calibration: SpadCalibration | None = None,
        exposure_ms: float = math.nan,
        readouts: int | None = None,
        gate_ns: float = 0.0,
    ) -> None:
        self.bin_width_ns, self.period_ns, self.gate_ns = bin_width_ns, period_ns, gate_ns
        self.calibration, self.exposure_ms, self.readouts = calibration, exposure_ms, readouts
        if readouts is not None and not (1 <= readouts < math.inf and readouts == int(readouts)):
            raise FlimfuseError(f"readouts must be a positive whole number, not {readouts}.")
        if exposure_ms <= 0 or math.isinf(exposure_ms):
            raise FlimfuseError(f"exposure_ms must be positive, or NaN if unknown, not {exposure_ms:g}.")
        self.live = included_bins(counts.shape[-1], ()) if included is None else included.copy()
        self.shape, self.counts = counts.shape[:-1], counts.reshape(-1, counts.shape[-1])
        self.size = len(self.counts)
        self.working = np.ones(self.size, bool) if calibration is None else ~calibration.dead.ravel()
        self._add_up()
        self._find_window()

    def _add_up(self) -> None:
        self.counts.flags.writeable = False  # of this view alone, so that one compiled loop serves all cubes
        fits = self.counts.itemsize <= 2 and self.counts.shape[1] <= 2**16
        totals = np.zeros(self.size, np.uint32 if fits else np.uint64)

        def add(part: slice) -> np.ndarray:
            pooled = np.zeros(len(self.live), totals.dtype)
            histograms.add_up(self.counts[part], pooled, totals[part])
            return pooled

        self.pooled = np.array(in_blocks(add, self.size, _BLOCK), np.float64).sum(axis=0)
        if self.readouts is not None and totals.max() > self.readouts:
            raise FlimfuseError(
                f"A pixel holds {totals.max():,} photons, which {self.readouts:,} readouts cannot "
                "give: correct readouts, or leave it out."
            )
        self.totals = totals.astype(np.float32)
        self._sum_type = np.uint16 if fits and totals.max() < 2**16 else np.int64  # the narrower, the faster
        some = np.maximum(self.totals, 1)
        self.kept = some / arrivals(some, self.readouts)

    def _find_window(self) -> None:
        self.live &= ~spikes(self.pooled)
        first, stop = live_span(self.pooled)
        self.live[:first] = self.live[stop:] = False
        if self.live.sum() < LEAST_BINS:
            raise FlimfuseError(f"Fewer than {LEAST_BINS} bins with photons are left after exclude_bins.")
        start, end = counted_span(self.pooled, first, stop, self.period_ns / self.bin_width_ns)
        self.first, self.stop = (np.flatnonzero(self.live)[[0, -1]] + [0, 1]).tolist()
        start, end = max(start, self.first), min(end, self.stop)
        enough = self.live[start:end].sum() >= LEAST_BINS
        self.counted_bins = (start, end) if enough else (self.first, self.stop)
        self.window_ns = (self.counted_bins[0] * self.bin_width_ns, self.counted_bins[1] * self.bin_width_ns)
        # A histogram that is longer than the period without repeating itself is a union of skewed windows.
        self.overhangs = self.calibration is None and self.stop - self.first > end - start + LEAST_BINS
        if self.calibration is not None:
            self.window_ns = (self.calibration.window_start_ns, self.calibration.window_stop_ns)
        # How many periods' worth of steady light a pixel's live bins hold.
        self.counted_share = self.live[slice(*self.counted_bins)].sum() * self.bin_width_ns / self.period_ns

        self.totals -= self.counts[:, ~self.live & (self.pooled > 0)].sum(axis=1, dtype=np.float32)
        if not self.live[self.first : self.stop].all():
            self.counts = self.counts * self.live
            self.counts.flags.writeable = False

    def gather(
        self, pixels: np.ndarray, edges_ns: np.ndarray, shifts_ns: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Counts (pixel, bin) between edges in common time, and the share of each bin that was live.

        ``shifts_ns`` is how late the pixels are, beyond their calibration.
        """
        array = self.calibration, self.bin_width_ns, self.live.tobytes(), edges_ns.astype(float).tobytes()
        plain = np.array_equal(pixels, np.arange(self.size)) and not np.any(shifts_ns)
        if plain and self.size * len(edges_ns) <= _MOST_CUTS_KEPT:
            cuts = _cuts_of_all(*array, self.size)
        else:
            cuts = _cuts(*array, pixels, shifts_ns)
        counts = np.empty_like(cuts.cover)

        def work(part: slice) -> None:
            running = np.zeros(len(self.live) + 2, self._sum_type)
            histograms.gather(
                self.counts, pixels[part], tuple(cut[part] for cut in cuts), running, counts[part]
            )

        in_blocks(work, len(pixels), _BLOCK)
        self._undo_pile_up(pixels, counts)
        return counts, cuts.cover

    def mean_cover(self, edges_ns: np.ndarray, shifts_ns: np.ndarray | float = 0.0) -> np.ndarray:
        """That of a sample of the working pixels."""
        some = np.flatnonzero(self.working)[:: 1 + self.size // 1000].copy()
        return self.gather(some, edges_ns, np.broadcast_to(shifts_ns, self.size)[some])[1].mean(axis=0)

    def _undo_pile_up(self, pixels: np.ndarray, counts: np.ndarray) -> None:
        """Coates's correction for early photons that hide later ones of the same pulse, at constant total.

        It vanishes when a readout spans many pulses, which is assumed if the exposure is unknown.
        """
        if self.readouts is None or math.isnan(self.exposure_ms):
            return
        pulses = max(self.exposure_ms * 1e6 / self.period_ns, self.readouts)
        per_pulse = self.totals[pixels] / self.kept[pixels] / pulses
        if len(busy := np.flatnonzero(per_pulse > _SLIGHT_PILE_UP)):
            part, rate = counts[busy], per_pulse[busy, None]
            before = (np.cumsum(part, axis=1) - part / 2) / self.totals[pixels[busy], None]
            chance = -np.expm1(-rate)
            counts[busy] = part * chance / rate / (1 - chance * before)


def _cuts(
    known: SpadCalibration | None,
    step: float,
    live: bytes,
    edges_ns: bytes,
    pixels: np.ndarray,
    shifts_ns: np.ndarray | float,
) -> histograms.Cuts:
    offset, slope, widths = np.zeros(len(pixels)) + shifts_ns, np.ones(len(pixels)), np.ones(len(live))
    if known is not None:
        slope, widths = 1 / known.time_scale.take(pixels), known.bin_widths
        offset += known.skew_ns.take(pixels) + known.pivot_ns * (1 - slope)
    clocks = np.array([offset / step, slope])
    return histograms.cuts_at(np.frombuffer(edges_ns) / step, clocks, np.frombuffer(live, bool), widths)


@lru_cache(maxsize=2)
def _cuts_of_all(
    known: SpadCalibration | None, step: float, live: bytes, edges_ns: bytes, size: int
) -> histograms.Cuts:
    """Cached, since they are the same for each frame of a stream."""
    return _cuts(known, step, live, edges_ns, np.arange(size), 0.0)
