"""What the pixels of a cube share: the response, the background, and how much both vary between them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flimfuse.core.decay import Response
from flimfuse.processing.lifetime.response import Family
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.tables import (
    LOG_STEP,
    Layout,
    Table,
    lifetime_grid,
    make_table,
    plan_layout,
)

STEADY, AFTERPULSING, DARK, SHIFT, SPREAD, WIDTH, TAIL = range(7)
"""The shared parameters. A pixel's background per period is STEADY + AFTERPULSING × its counts + DARK × its
calibrated dark counts. SHIFT, WIDTH and TAIL pick the response from its family. SPREAD is the variance of log
lifetime within a pixel: it keeps a decay of several exponentials from passing for background or delay."""

_OF_RESPONSE = [SHIFT, WIDTH, TAIL]
RESHAPING = 0.02


@dataclass(frozen=True, eq=False)
class Instrument:
    """The shared parameters, their covariance, and the rms of delay and background between pixels."""

    sensor: Sensor
    family: Family
    values: np.ndarray
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((7, 7)))
    skew_ns: float = 0.0
    background_std: float = 0.0

    def updated(
        self, values: np.ndarray, covariance: np.ndarray, skew_ns: float, background_std: float
    ) -> "Instrument":
        """The same with new estimates. It keeps the tables that they leave as they were."""
        new = Instrument(self.sensor, self.family, values, covariance, skew_ns, background_std)
        if np.array_equal(values[_OF_RESPONSE], self.values[_OF_RESPONSE]) and (skew_ns > 0) == (
            self.skew_ns > 0
        ):
            vars(new).update(vars(self) | vars(new))
        return new

    @cached_property
    def response(self) -> Response:
        return self.family(*self.values[_OF_RESPONSE])

    @property
    def centre_ns(self) -> float:
        return self.family.centre_ns + self.values[SHIFT]

    @property
    def sigma_ns(self) -> float:
        """The width of the rising edge, which bins blur too."""
        return math.hypot(self.family.sigma_ns * math.exp(self.values[WIDTH]), 0.3 * self.sensor.bin_width_ns)

    @property
    def nudge_ns(self) -> float:
        """The step of derivatives by delay."""
        return 0.25 * self.sigma_ns

    @cached_property
    def layout(self) -> Layout:
        return plan_layout(self.sensor, self.centre_ns, self.sigma_ns, self.skew_ns > 0)

    @cached_property
    def lifetimes_ns(self) -> np.ndarray:
        return lifetime_grid(self.sensor)

    def lifetime_at(self, rows: np.ndarray) -> np.ndarray:
        """The lifetimes that fractional rows of the table stand for."""
        return self.lifetimes_ns[0] * np.exp(LOG_STEP * rows)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.layout.shares(self.lifetimes_ns, self.response, (-self.nudge_ns, 0.0, self.nudge_ns))

    @cached_property
    def reshaped_shares(self) -> np.ndarray:
        """The shares for a response ``RESHAPING`` wider and, if it is estimated, with so much more tail."""
        changes = RESHAPING * np.eye(3)[1 : 2 if self.family.measured else 3]
        responses = (self.family(*self.values[_OF_RESPONSE] + change) for change in changes)
        return np.concatenate(
            [self.layout.shares(self.lifetimes_ns, response) for response in responses], axis=1
        )

    @cached_property
    def table(self) -> Table:
        """Single exponentials, one row for each of ``lifetimes_ns``."""
        return make_table(self.shares, self.nudge_ns, self.layout)

    def background_terms(self, pixels: np.ndarray) -> np.ndarray:
        """What STEADY, AFTERPULSING and DARK multiply, as (pixel, 3). Pile-up thins steady light."""
        sensor, kept = self.sensor, self.sensor.kept[pixels]
        dark = 0.0 if sensor.calibration is None else sensor.calibration.dark_counts.ravel()[pixels]
        return np.array([kept, sensor.totals[pixels], dark * kept]).T

    def mistakable(self, terms: np.ndarray) -> np.ndarray:
        """How much background a pixel's own mixture of lifetimes could mimic, if the image has mixtures."""
        return 0.15 * self.values[SPREAD] * terms[:, AFTERPULSING]

    def background(self, terms: np.ndarray) -> np.ndarray:
        """Background counts per period."""
        return np.einsum("pt,t->p", terms, self.values[:3])  # BLAS would wake threads, which then spin
