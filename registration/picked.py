"""Points picked by hand, held against the two pictures. Any four points fit some transform exactly."""

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import checked_image
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Registration
from flimfuse.core.threads import one_blas_thread
from flimfuse.registration.automatic import MIN_AGREEMENT, Fit, PhotonImage, camera_pyramid

MAX_MISS_PITCH = 0.8
"""The most that the points may be off, rms over the field. With the match's error, it stays under a pitch."""
_MAX_ERROR_PITCH = 0.2
_BLURS_PITCH = (2.0, 1.0, 0.0, 0.0)
"""Coarse to fine, so that points a few pitches off are told by how much."""


@one_blas_thread()
def confirmed(picked: Registration, camera: ArrayLike, photons: ArrayLike) -> Registration:
    """The best match of the pictures near ``picked``, whose ``residual_pitch`` is its standard error.

    Raises FlimfuseError unless the pictures match there, closely enough to show that the points are right.
    """
    sensor, pyramid = PhotonImage(checked_image(photons, "SPAD image"), picked.layout), camera_pyramid(camera)
    start = best = Fit(np.array(picked.matrix), 0.0, np.inf)
    for blur in _BLURS_PITCH:
        best = sensor.fit(pyramid, best.matrix, blur, 6)
    best = sensor.tilted(pyramid, best)
    if best.agreement < MIN_AGREEMENT:
        raise FlimfuseError(
            f"By these points the two pictures do not match (agreement {max(best.agreement, 0):.2f}), so "
            "they were not saved. Pick the same features, in the same order, on a sample with clear detail."
        )
    if best.error_pitch > _MAX_ERROR_PITCH:
        raise FlimfuseError(
            f"The pictures can check the points only to {best.error_pitch:.1f} pitches, so they were not "
            "saved. Use a brighter sample with detail all over the field."
        )
    if (miss := sensor.apart(start, best)) > MAX_MISS_PITCH:
        raise FlimfuseError(
            f"The points are {miss:.1f} SPAD pitches from where the pictures match, so they were not saved. "
            "Pick them more closely, and further apart."
        )
    return picked.changed(matrix=(best.matrix / best.matrix[2, 2]).tolist(), residual_pitch=best.error_pitch)
