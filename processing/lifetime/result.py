"""What a fit returns."""

from dataclasses import dataclass, field

import numpy as np

from flimfuse.core.decay import Response

Maps = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class LifetimeFit:
    """Maps of the shape of the counts less their bins, as float32 and NaN where a pixel has no signal.

    ``maps`` gives a (value, standard error) for each of the method's maps.
    ``photons`` are those counted, less the background, and ``incident_photons`` the same before pile-up; both
    are 0 where there is no signal. ``chi_square`` is reduced: near 1 where the model fits.
    ``background`` is in counts per laser period. ``skew_ns`` is how late a pixel's clock was found to be,
    beyond any calibration. ``response`` is the IRF as it was used, and None for a cube with no signal.
    """

    maps: Maps
    photons: np.ndarray
    incident_photons: np.ndarray
    chi_square: np.ndarray
    background: np.ndarray
    skew_ns: np.ndarray
    response: Response | None
    quality: dict[str, float] = field(default_factory=dict)

    @property
    def lifetime(self) -> np.ndarray:
        """The lifetime in ns; for two exponentials, the intensity-weighted mean."""
        return self.maps["lifetime"][0]

    @property
    def lifetime_std(self) -> np.ndarray:
        """The standard error of ``lifetime``."""
        return self.maps["lifetime"][1]

    @property
    def mean_lifetime(self) -> tuple[np.ndarray, np.ndarray]:
        """Values whose mean over a region, weighted by ``photons``, is its lifetime, and their errors."""
        return self.maps["lifetime"]

    @property
    def shared_std(self) -> np.ndarray:
        """The part of the error that all pixels share, beyond that in ``mean_lifetime``."""
        return 0 * self.lifetime_std
