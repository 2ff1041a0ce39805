"""What every preset returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Upsampled:
    """A lifetime image on the intensity grid, in the units of the samples.

    ``lifetime`` and ``lifetime_std`` are float32, and NaN outside the sampled field.
    ``held_out_error`` is the precision-weighted rms error with which the method predicts a sample from
    the others, and ``interpolation_error`` is the same for plain interpolation. Both include the samples'
    own noise. The ``paper`` preset has no error model, so its last three fields are NaN.
    """

    lifetime: np.ndarray
    lifetime_std: np.ndarray
    held_out_error: float
    interpolation_error: float
