"""A cube together with what is known of the sensor that took it, read out on bins common to all pixels."""

import math
from collections.abc import Sequence

import numpy as np

from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_blocks
from flimfuse.processing.lifetime import histograms
from flimfuse.processing.lifetime.window import LEAST_BINS, counted_span, included_bins, live_span

_BLOCK = 12288


def arrivals(detected: np.ndarray, readouts: int | None) -> np.ndarray:
    """Photons that reached a pixel which keeps one a readout: -R ln(1 - n / R) for n counts in R readouts."""
    if readouts is None:
        return detected
    return -readouts * np.log1p(-np.minimum(detected / readouts, 1 - max(0.5 / readouts, 1e-6)))


class Sensor:
    """Checked counts of any leading shape, as a list of pixels.

    ``live`` marks the usable bins, ``pooled`` is the sum over pixels and ``window_ns`` the common time in
    which pixels count. ``weigh`` must be called before ``totals`` or ``gather`` is used.
    """

    def __init__(
        self,
        counts: np.ndarray,
        bin_width_ns: float,
        period_ns: float,
        exclude_bins: Sequence[tuple[int, int]] = (),
        calibration: SpadCalibration | None = None,
        exposure_ms: float = math.nan,
        readouts: int | None = None,
    ) -> None:
        self.shape, bins = counts.shape[:-1], counts.shape[-1]
        self.bin_width_ns, self.period_ns, self.calibration = bin_width_ns, period_ns, calibration
        self.exposure_ms, self.readouts = exposure_ms, readouts
        if readouts is not None and not (1 <= readouts < math.inf and readouts == int(readouts)):
            raise FlimfuseError(f"readouts must be a positive whole number, not {readouts}.")
        if exposure_ms <= 0 or math.isinf(exposure_ms):
            raise FlimfuseError(f"exposure_ms must be positive, or NaN if unknown, not {exposure_ms:g}.")
        self.live = included_bins(bins, exclude_bins)
        counts = counts.reshape(-1, bins)
        self.size = len(counts)
        self._whole = self._bytes = histograms.as_bytes(counts)
        self.pooled = np.array(in_blocks(self._pool, self.size, _BLOCK), np.float64).sum(axis=0)

        first, stop = live_span(self.pooled)
        self.live[:first] = self.live[stop:] = False
        if self.live.sum() < LEAST_BINS:
            raise FlimfuseError(f"Fewer than {LEAST_BINS} bins with photons are left after exclude_bins.")
        window = counted_span(self.pooled, first, stop, period_ns / bin_width_ns)
        self.first, self.stop = (np.flatnonzero(self.live)[[0, -1]] + [0, 1]).tolist()
        window = max(window[0], self.first), min(window[1], self.stop)
        self.counted_bins = (
            window if self.live[slice(*window)].sum() >= LEAST_BINS else (self.first, self.stop)
        )
        self.window_ns = (self.counted_bins[0] * bin_width_ns, self.counted_bins[1] * bin_width_ns)
        if not self.live[self.first : self.stop].all():
            self._bytes = histograms.as_bytes(counts * self.live)
        alive = np.concatenate([[0.0], np.cumsum(self.live[self.first : self.stop])])
        self._alive = np.append(alive, alive[-1])

        # How many periods' worth of steady light a pixel's live bins hold.
        self.counted_share = self.live[slice(*self.counted_bins)].sum() * bin_width_ns / period_ns
        self.working = np.ones(self.size, bool) if calibration is None else ~calibration.dead.ravel()

        self._drift = np.zeros(self.stop - self.first + 1)
        if calibration is not None:
            self._drift += np.append(0, np.cumsum(calibration.bin_widths - 1.0))[self.first : self.stop + 1]
            self.window_ns = (calibration.window_start_ns, calibration.window_stop_ns)

    def _pool(self, part: slice) -> np.ndarray:
        pooled = np.zeros(len(self.live), np.uint64)
        histograms.add_up(self._whole[0][part], self._whole[1], pooled)
        return pooled

    def weigh(self, weights: np.ndarray) -> np.ndarray:
        """Each pixel's weighted sum of counts. The same pass finds ``totals``, over the live bins."""
        sums = np.empty((self.size, 2), np.float32)
        rows = np.array([self.live, weights], np.float32)
        raw, size = self._whole
        in_blocks(lambda part: histograms.project(raw[part], size, rows, sums[part]), self.size, _BLOCK)
        self.totals = sums[:, 0].astype(np.float64)
        if self.readouts is not None and self.totals.max() > self.readouts * (1 + 1e-6):
            raise FlimfuseError(
                f"A pixel holds {self.totals.max():,.0f} photons, which {self.readouts:,} readouts cannot "
                "give: correct readouts, or leave it out."
            )
        some = np.maximum(sums[:, 0], 1)
        self.kept = some / arrivals(some, self.readouts)
        return sums[:, 1]

    def dark_ratio(self) -> float:
        """This exposure over the dark run's. If either is unknown, the hot pixels may tell; else 0."""
        if self.calibration is None:
            return 0.0
        ratio = self.exposure_ms / self.calibration.dark_exposure_ms
        if not math.isnan(ratio):
            return ratio
        arrived, hot = self.totals / self.kept, self.calibration.hot.ravel()
        low, usual, high = np.percentile(arrived[self.working], [16, 50, 84])
        excess = arrived[hot] - usual * self.working[hot]
        if len(excess) < 3 or np.median(excess) < high - low:
            return 0.0
        return float(
            np.median(excess / (self.calibration.dark_counts.ravel()[hot] * self.counted_share + 1e-9))
        )

    def gather(
        self,
        pixels: np.ndarray,
        edges_ns: np.ndarray,
        shifts_ns: np.ndarray | float = 0.0,
        exact: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Counts (pixel, bin) between edges in common time, and the share of each bin that was live.

        ``shifts_ns`` is how late the pixels are, beyond their calibration. With ``exact`` the edges are those
        of the cube's own bins, and the caller accounts for excluded ones.
        """
        counts, clocks = self.gather_counts(pixels, edges_ns, shifts_ns)
        if exact:
            return counts, np.ones_like(counts)
        cover = np.empty_like(counts)
        histograms.coverage(clocks, edges_ns, self._alive, counts, cover)
        return counts, cover

    def gather_counts(
        self, pixels: np.ndarray, edges_ns: np.ndarray, shifts_ns: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The counts, cut bins and all, and the offset and slope from common time to each pixel's bins."""
        clocks = np.empty((len(pixels), 2))
        offset, slope = shifts_ns, 1.0
        if self.calibration is not None:
            slope = 1 / self.calibration.time_scale.take(pixels)
            offset = offset + (
                self.calibration.skew_ns.take(pixels) + self.calibration.pivot_ns * (1 - slope)
            )
        clocks[:, 0], clocks[:, 1] = offset / self.bin_width_ns - self.first, slope / self.bin_width_ns
        counts = np.empty((len(pixels), len(edges_ns) - 1), np.float32)
        histograms.gather(*self._bytes, self.first, pixels, clocks, edges_ns, self._drift, counts)
        self._undo_pile_up(pixels, counts)
        return counts, clocks

    def _undo_pile_up(self, pixels: np.ndarray, counts: np.ndarray) -> None:
        """Coates's correction for early photons that hide later ones of the same pulse, at constant total.

        It vanishes when a readout spans many pulses, which is assumed if the exposure is unknown.
        """
        if self.readouts is None or math.isnan(self.exposure_ms):
            return
        pulses = max(self.exposure_ms * 1e6 / self.period_ns, self.readouts)
        per_pulse = self.totals[pixels] / self.kept[pixels] / pulses
        busy = np.flatnonzero(per_pulse > 2e-3)
        if len(busy):
            part, rate = counts[busy], per_pulse[busy, None]
            before = (np.cumsum(part, axis=1) - part / 2) / self.totals[pixels[busy], None]
            chance = -np.expm1(-rate)
            counts[busy] = part * chance / rate / (1 - chance * before)
