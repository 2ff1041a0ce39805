"""A first guess at a registration, by trying every rotation, mirroring and scale on thumbnails."""

import cv2
import numpy as np
import scipy.fft

from flimfuse.registration.homography import shifted, warp

RADIUS = 16
"""Of the disc in the middle of the SPAD field, in thumbnail pixels."""
SPANS = (0.1, 1.5)
"""The SPAD field's shorter side, as a share of the camera's: the least and the most that is tried."""
_ANGLES = np.radians(np.arange(0, 360, 6))
_SCALES = 32  # 9% apart


def shrink(image: np.ndarray, by: float) -> tuple[np.ndarray, np.ndarray]:
    """An image about ``by`` times smaller, and the matrix that takes its pixels to the original's."""
    shape = np.maximum(1, np.rint(np.divide(image.shape, by))).astype(int)
    small = cv2.resize(
        image, (shape[1], shape[0]), interpolation=cv2.INTER_AREA if by > 1 else cv2.INTER_LINEAR
    )
    steps = image.shape / shape
    return small, np.vstack([np.column_stack([np.diag(steps), (steps - 1) / 2]), [0, 0, 1]])


def band_pass(image: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), fine) - cv2.GaussianBlur(image, (0, 0), coarse)


def candidates(field: np.ndarray, camera: np.ndarray, count: int) -> list[np.ndarray]:
    """The likeliest matrices from pixels of ``field`` to pixels of ``camera``, best first.

    Both are gapless float32.
    """
    size = 2 * RADIUS + 1
    small, to_field = shrink(field, min(field.shape) / (size + 1))
    small, centre = band_pass(small, 0.7, 4), (np.array(small.shape) - 1) / 2
    disc = (np.hypot(*np.indices((size, size)) - RADIUS) <= RADIUS).astype(np.float32)
    turns = []
    for mirror in (1, -1):
        for angle in _ANGLES:
            linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [1, mirror]
            turns.append(
                np.vstack([np.column_stack([linear, centre - linear @ [RADIUS, RADIUS]]), [0, 0, 1]])
            )
    templates = np.nan_to_num([warp(small, turn, (size, size)) for turn in turns]) * disc
    templates -= disc * (templates.sum(axis=(1, 2), keepdims=True) / disc.sum())
    templates /= np.sqrt((templates**2).sum(axis=(1, 2), keepdims=True)) + 1e-20

    found = []
    for span in np.geomspace(SPANS[0], SPANS[1], _SCALES):
        view, to_camera = shrink(camera, span * min(camera.shape) / (size + 1))
        scores = _scores(band_pass(view, 0.7, 4), templates, disc).reshape(len(turns), -1)
        for turn in np.argsort(-scores.max(axis=1))[:3]:
            place = np.array(divmod(scores[turn].argmax(), view.shape[1])) - RADIUS
            to_view = shifted(place)
            found.append((scores[turn].max(), to_camera @ to_view @ np.linalg.inv(to_field @ turns[turn])))
    return [matrix for _, matrix in sorted(found, key=lambda item: -item[0])[:count]]


def _scores(view: np.ndarray, templates: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """The normalised correlation of each template, centred on each pixel of the view."""
    shape = [scipy.fft.next_fast_len(n + RADIUS, real=True) for n in np.maximum(view.shape, RADIUS + 1)]
    spectra = scipy.fft.fft(scipy.fft.rfft(templates[:, ::-1, ::-1], shape[1]), shape[0], axis=1, workers=-1)
    spectra *= scipy.fft.rfft2(view, shape)
    products = scipy.fft.irfft2(spectra, shape, workers=-1, overwrite_x=True)
    total, squares = (
        cv2.filter2D(part, -1, disc, borderType=cv2.BORDER_CONSTANT) for part in (view, view**2)
    )
    energy = np.maximum(squares - total**2 / disc.sum(), 0)
    window = np.s_[:, RADIUS : RADIUS + view.shape[0], RADIUS : RADIUS + view.shape[1]]
    return products[window] / np.sqrt(energy + 0.01 * energy.mean() + 1e-20)
