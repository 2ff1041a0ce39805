"""What the pixels of a cube share, and the decays that it gives them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.processing.lifetime.binning import BINS, LOG_STEP, Binning
from flimfuse.processing.lifetime.response import Family

STEADY, AFTERPULSING, DARK, SHIFT, WIDTH, TAIL, FLAT = range(7)
SHARED = 7
"""A pixel's background per period is STEADY + AFTERPULSING × its counts + DARK × its calibrated dark counts.
SHIFT, WIDTH, TAIL and FLAT pick the response from its family."""

SHAPE, SLOPE, CURVE, LATER = range(4)
"""The planes of the table of decays: a shape, its two derivatives along the rows, and its one by delay."""

FLOOR = 1e-5  # the share of a decay that is spread over all bins, so that no photon is impossible
NUDGE = 0.01  # the step of derivatives by log lifetime and by the response's shape, and in widths by delay


@dataclass(frozen=True, eq=False)
class Instrument:
    """The shared ``values`` followed by the log lifetimes of the image's components, with their covariance.

    ``fractions`` are the components' shares of the photons, and ``cover`` is the mean live share of each bin.
    ``skew_ns`` is the rms of the delays that are sought and taken out of each cube, and ``jitter_ns`` that
    of those that stay in it. The response is that of pixels ``lined_up`` one by one, or else by patches.
    """

    binning: Binning
    cover: np.ndarray
    family: Family
    values: np.ndarray
    covariance: np.ndarray
    fractions: np.ndarray
    skew_ns: float = 0.0
    lined_up: bool = False
    jitter_ns: float = 0.0

    @cached_property
    def response(self) -> Response:
        return self.family(*self.values[SHIFT:SHARED])

    @property
    def components_ns(self) -> np.ndarray:
        return np.exp(self.values[SHARED:])

    @property
    def mean_ns(self) -> float:
        return float(self.fractions @ self.components_ns)

    @property
    def centre_ns(self) -> float:
        return self.family.centre_ns + self.values[SHIFT]

    @property
    def edge_ns(self) -> float:
        """The width of the rising edge, which bins blur too."""
        blur = self.binning.step_ns / math.sqrt(12)
        return math.hypot(self.family.edge_ns * math.exp(self.values[WIDTH]), blur)

    @property
    def sigma_ns(self) -> float:
        """The width of the whole pulse or gate."""
        return math.sqrt(self.edge_ns**2 + self.family.sigma_ns**2 - self.family.edge_ns**2)

    def row_of(self, lifetimes_ns: np.ndarray) -> np.ndarray:
        """The fractional rows of the table that stand for these lifetimes."""
        shortest, longest = self.binning.lifetimes_ns[[0, -1]].tolist()
        return np.log(np.clip(lifetimes_ns, shortest, longest) / shortest) / LOG_STEP

    def lifetime_at(self, rows: np.ndarray) -> np.ndarray:
        return float(self.binning.lifetimes_ns[0]) * np.exp(LOG_STEP * rows)

    def shapes(self, lifetimes_ns: np.ndarray, delay_ns: float = 0.0) -> np.ndarray:
        """Decays (lifetime, bin) of which a pixel of the mean cover counts one photon."""
        shares = self.binning.shares(lifetimes_ns, self.response, delay_ns)
        shares += (FLOOR * shares.sum(axis=1, keepdims=True) + 1e-12) * self.binning.flat
        return shares / (shares @ self.cover + 1e-300)[:, None]

    @cached_property
    def component_shapes(self) -> np.ndarray:
        return self.shapes(self.components_ns)

    @cached_property
    def mean_shape(self) -> np.ndarray:
        return self.fractions @ self.component_shapes

    @cached_property
    def table(self) -> np.ndarray:
        """Single exponentials as float32 (row, plane, bin), a row for each of the binning's lifetimes."""
        lifetimes, nudge = self.binning.lifetimes_ns, self.edge_ns / 4
        shape, table = self.shapes(lifetimes), np.zeros((len(lifetimes), 4, BINS), np.float32)
        table[:, SHAPE] = shape
        table[1:-1, SLOPE] = (shape[2:] - shape[:-2]) / 2
        table[1:-1, CURVE] = np.diff(shape, 2, axis=0)
        table[:, LATER] = (self.shapes(lifetimes, nudge) - self.shapes(lifetimes, -nudge)) / (2 * nudge)
        return table

    @cached_property
    def later(self) -> np.ndarray:
        """The derivatives of the components by delay."""
        return self.table[np.rint(self.row_of(self.components_ns)).astype(np.intp), LATER]

    @cached_property
    def seen(self) -> np.ndarray:
        """The share of each row's photons that is counted."""
        return self.binning.shares(self.binning.lifetimes_ns, self.response) @ self.cover + 1e-12

    @cached_property
    def row_errors(self) -> np.ndarray:
        """One photon's error in each row, 1 / √Σ (∂p/∂x)² / p, on a little background."""
        shape, slope = self.table[1:-1, SHAPE] + 0.02 * self.binning.flat + 1e-20, self.table[1:-1, SLOPE]
        return np.pad((slope**2 / shape @ self.cover + 1e-20) ** -0.5, 1, "edge").astype(np.float32)

    def decays_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shapes (pixel, bin) at fractional rows, and their slopes."""
        nearest = np.clip(np.rint(rows), 1, len(self.table) - 2)
        shape, slope, curve = (self.table[nearest.astype(np.intp), plane] for plane in (SHAPE, SLOPE, CURVE))
        past = (rows - nearest).astype(np.float32)[:, None]
        return np.maximum(shape + past * (slope + past / 2 * curve), 0), slope + past * curve

    @cached_property
    def shared_covariance(self) -> np.ndarray:
        """That of STEADY, AFTERPULSING, DARK and the response's mean time, through which it acts."""
        slopes = np.eye(4, SHARED)
        for j in (WIDTH, TAIL, FLAT):
            nudged = self.family(*(self.values[:SHARED] + NUDGE * np.eye(SHARED)[j])[SHIFT:])
            slopes[SHIFT, j] = (_mean_time(nudged) - _mean_time(self.response)) / NUDGE
        return (slopes @ self.covariance[:SHARED, :SHARED] @ slopes.T).astype(np.float32)


def _mean_time(response: Response) -> float:
    bins = np.average(np.arange(len(response.weights)) + 0.5, weights=response.weights)
    return float(response.start_ns + response.step_ns * bins)
