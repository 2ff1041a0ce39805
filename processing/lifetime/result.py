"""What a fit returns."""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.decay import DecayCurve, Response

Maps = dict[str, tuple[np.ndarray, np.ndarray]]
Estimate = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A value, its standard error, and the part of that which all pixels share."""
Estimates = dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class LifetimeFit:
    """Maps of the shape of the counts less their bins, as float32 and NaN where a pixel has no signal.

    ``maps`` gives a (value, standard error) for each of the method's maps. A faint pixel's value is its
    photon sum, which may be negative or large: its means over pixels and frames are unbiased.
    ``photons`` are those counted, less the background, and ``incident_photons`` the same before pile-up; both
    are 0 where there is no signal. ``chi_square`` is reduced: near 1 where the model fits.
    ``background`` is in counts per laser period. ``skew_ns`` is how late a pixel's clock was found to be,
    beyond any calibration. ``response`` is the IRF as it was used, and None for a cube with no signal.

    ``mean_lifetime`` is for regions. With the weights N = ``photons``, Σ N·value / Σ N is the
    intensity-weighted lifetime of a region's photons and √Σ (N·error)² / Σ N its photon noise.
    Σ N·``shared_std`` / Σ N is its further error through the background and the response.
    ``shared_errors`` is the like part of each map's own error, which does not fall with more pixels.
    ``quality`` says how well the model fits ``decay``, the sum of the pixels; both are empty with no signal.
    """

    maps: Maps
    photons: np.ndarray
    incident_photons: np.ndarray
    chi_square: np.ndarray
    background: np.ndarray
    skew_ns: np.ndarray
    response: Response | None
    mean_lifetime: tuple[np.ndarray, np.ndarray]
    shared_std: np.ndarray
    shared_errors: dict[str, np.ndarray]
    quality: dict[str, float]
    decay: DecayCurve | None = None

    @property
    def lifetime(self) -> np.ndarray:
        """The lifetime in ns; for two exponentials, the intensity-weighted mean."""
        return self.maps["lifetime"][0]

    @property
    def lifetime_std(self) -> np.ndarray:
        """The standard error of ``lifetime``."""
        return self.maps["lifetime"][1]
