"""What B-SIM gives."""

from dataclasses import dataclass

import numpy as np

from flimfuse.processing.b_sim.fringes import Fringes


@dataclass(frozen=True, eq=False, kw_only=True)
class SimResult:
    """Images are float32 on pixels half as wide as the camera's, in photons per such pixel and frame.

    ``background`` and ``widefield``, the mean frame, are on the camera's pixels. ``fringes`` is None for
    supplied patterns that are not sinusoids. ``std`` and the interval from ``lower`` to ``upper`` are None
    unless the posterior was sampled. ``quality`` holds figures about the fit and the chains.
    """

    mean: np.ndarray
    background: np.ndarray
    widefield: np.ndarray
    fringes: Fringes | None
    quality: dict[str, float]
    std: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    @property
    def converged(self) -> bool | None:
        """Whether the chains agree; None unless the posterior was sampled."""
        return None if self.std is None else bool(self.quality["converged"])
