"""Blurred and sharp pictures of the same fields: drawn, or cut from the user's own pairs."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.example_based.preparation import (
    LEAST_SIDE_PX,
    binned,
    foreground,
    noise_variance,
    resized,
)
from flimfuse.processing.parallel import in_parallel
from flimfuse.simulators.filaments import camera_view, draw_filaments

_SIDE = 80


@dataclass(frozen=True, eq=False)
class Examples:
    """Square fields as (field, y, x), without background. ``sharp`` is a whole factor finer.

    ``noise`` is the standard deviation of the noise in ``blurred``.
    """

    blurred: np.ndarray
    sharp: np.ndarray
    noise: float = 0.0


def drawn_examples(
    *, blur_px: float, filament_px: float, spacing: float, factor: int, size: int, seed: int
) -> Examples:
    """About ``size`` pixels of filaments, from straight and even to bent and patchy.

    Widths are FWHM in the blurred grid's pixels. Filaments lie about ``spacing`` blurs apart.
    """
    blur = blur_px * factor

    def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        wild = 1 - rng.random()
        sharp = draw_filaments(
            (_SIDE * factor,) * 2,
            spacing_px=blur * spacing * 2 ** rng.uniform(-1, 1.3),
            length_px=blur * 20,
            width_px=filament_px * factor,
            bend_radius_px=blur * 8 / wild,
            brightness_spread=0.5 * wild,
            unevenness=0.4 * wild,
            label_px=blur * 2 ** rng.uniform(0, 2),
            seed=rng,
        )
        seen = camera_view(sharp, factor=factor, blur_px=blur_px * math.exp(0.03 * rng.standard_normal()))
        return foreground(seen, blur_px), sharp

    fields = in_parallel(draw, np.random.default_rng(seed).spawn(math.ceil(size / _SIDE**2)))
    return Examples(*map(np.stack, zip(*fields, strict=True)))


def paired_examples(
    blurred: list[np.ndarray],
    sharp: list[np.ndarray],
    *,
    binning: int,
    factor: int,
    blur_px: float,
    size: int,
    seed: int,
) -> Examples:
    """About ``size`` pixels from images and their sharp twins, cut at random places and angles.

    That shows each structure at many positions within a pixel, so that one small pair goes a long way.
    The images are first binned, and their twins put on a grid ``factor`` times finer than that.
    """
    height, width = (side // binning * binning for side in blurred[0].shape)
    if min(height, width) < LEAST_SIDE_PX * binning:
        raise FlimfuseError(
            f"Each side of the library's blurred images needs {LEAST_SIDE_PX * binning} pixels."
        )
    finer = len(sharp[0]) // len(blurred[0])
    blurred = [binned(image[:height, :width], binning) for image in blurred]
    shape = tuple(side * factor for side in blurred[0].shape)
    sharp = [resized(image[: height * finer, : width * finer], shape) for image in sharp]
    rng, side = np.random.default_rng(seed), min(_SIDE, *blurred[0].shape)
    count = math.ceil(size / side**2)
    variances = [noise_variance(image) for image in blurred]
    blurred = [foreground(image, blur_px, noise) for image, noise in zip(blurred, variances, strict=True)]

    def cut(image: np.ndarray, centre: np.ndarray, degrees: float, scale: int) -> np.ndarray:
        middle = (side * scale - 1) / 2
        matrix = cv2.getRotationMatrix2D((middle, middle), degrees, 1)
        matrix[:, 2] += centre[::-1] * scale - side * scale / 2
        how = cv2.WARP_INVERSE_MAP | (cv2.INTER_LANCZOS4 if scale == 1 else cv2.INTER_CUBIC)
        return cv2.warpAffine(image, matrix, (side * scale,) * 2, flags=how, borderMode=cv2.BORDER_REFLECT)

    centres = rng.uniform(side / 3, np.subtract(blurred[0].shape, side / 3), (count, 2))
    views = list(zip(np.arange(count) % len(blurred), centres, rng.uniform(0, 90, count), strict=True))
    return Examples(
        np.stack([cut(blurred[pair], centre, angle, 1) for pair, centre, angle in views]),
        np.stack([cut(sharp[pair], centre, angle, factor) for pair, centre, angle in views]).clip(0),
        float(np.sqrt(np.median(variances))),
    )
