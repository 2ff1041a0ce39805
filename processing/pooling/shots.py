"""A frame's own shots on the output grid, which stays with the SPAD array while the camera drifts."""

import numpy as np

from flimfuse.core.geometry import Registration
from flimfuse.core.kernels import kernel
from flimfuse.processing.pooling.snapshot import Snapshot, pixels_at, sensor_axes
from flimfuse.registration.displacement import carry
from flimfuse.registration.homography import shifted, warp

_STILL = 0.1  # pitches by which three quarters of a still specimen may seem to depart from a rigid move


def positions(frame: Snapshot, drift: np.ndarray, registration: Registration) -> np.ndarray:
    """The samples' (shot, row, column, 2) on the first shot's picture, in pixels of the grid."""
    rows, columns = sensor_axes(registration)
    places = [pixels_at(registration, frame.moves[0])]
    for (dy, dx), flow in zip(frame.moves[1:] + drift, frame.flows[1:], strict=True):
        y, x = carry(rows + dy, columns + dx, flow - drift)
        places.append(np.dstack([y * registration.factor[0], x * registration.factor[1]]))
    return np.stack(places)


def guide(
    frame: Snapshot, drift: np.ndarray, pictures: list[np.ndarray], factor: tuple[int, int]
) -> np.ndarray:
    """The first shot's picture. The others, at its brightness, lower its noise if the specimen kept still."""
    mean, count = pictures[0], 1
    for picture, flow in zip(pictures[1:], frame.flows[1:], strict=True):
        shift = np.median(flow, axis=(0, 1))
        if np.quantile(np.linalg.norm(flow - shift, axis=-1), 0.75) > _STILL:
            continue
        view = warp(picture, shifted(-shift * factor), mean.shape)
        if (gain := _brighter(mean.ravel(), view.ravel())) < np.inf:
            count += 1
            mean = _blended(mean.ravel(), view.ravel(), gain, 1 / count).reshape(mean.shape)
    return warp(mean, shifted(drift * factor), mean.shape) if drift.any() else mean


@kernel
def _brighter(mean: np.ndarray, view: np.ndarray) -> float:
    """By what factor, where both are known. Infinite if the view has no light."""
    first = second = 0.0
    for i in range(len(mean)):
        both = np.isfinite(mean[i] + view[i])
        first, second = first + (mean[i] if both else 0), second + (view[i] if both else 0)
    return first / second if second > 0 else np.inf


@kernel
def _blended(mean: np.ndarray, view: np.ndarray, gain: float, share: float) -> np.ndarray:
    blend = np.empty(len(mean), np.float32)
    for i in range(len(mean)):
        step = np.float32(share) * (np.float32(gain) * view[i] - mean[i])
        blend[i] = mean[i] + step if np.isfinite(step) else mean[i]
    return blend
