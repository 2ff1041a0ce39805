"""Blurred and sharp pictures of the same fields: drawn, or cut from the user's own pairs."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.images import camera_view
from flimfuse.core.parallel import in_parallel
from flimfuse.processing.example_based import preparation
from flimfuse.processing.example_based.preparation import LEAST_SIDE_PX, binned, foreground, resized
from flimfuse.processing.example_based.style import ROUGH_WIDTH, Style
from flimfuse.simulators.filaments import draw_filaments

_SIDE = 80
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly


@dataclass(frozen=True, eq=False)
class Examples:
    """Square fields as (field, y, x), without background. ``sharp`` is a whole factor finer.

    ``noise`` is the standard deviation of the noise in ``blurred``.
    """

    blurred: np.ndarray
    sharp: np.ndarray
    noise: float = 0.0


def drawn_examples(style: Style, *, spacing: float, factor: int, size: int, seed: int) -> Examples:
    """About ``size`` pixels of filaments around a ``style``, from straight and even to bent and patchy.

    They lie about ``spacing`` blurs apart.
    """
    blur, count = style.blur_px * factor, math.ceil(size / _SIDE**2)

    def draw(number: int) -> tuple[np.ndarray, np.ndarray]:
        rng, wild = np.random.default_rng([seed, number]), (number + 0.5) / count
        rough, spread = number * _GOLDEN % 1 > 1 - style.rough_share, (0.1 + 1.5 * style.spread) * wild
        sharp = draw_filaments(
            (_SIDE * factor,) * 2,
            spacing_px=blur * spacing * 2 ** rng.uniform(-1, 0.6),
            length_px=blur * 20,
            width_px=math.hypot(style.filament_px * factor, rough * ROUGH_WIDTH * blur),
            bend_radius_px=blur * 10 / wild,
            brightness_spread=spread,
            unevenness=0.6 if rough else 0.8 * spread,
            label_px=blur * (0.7 if rough else 2 ** rng.uniform(0, 2)),
            seed=rng,
        )
        own = style.own_blur_px(rough) * math.exp(0.03 * rng.standard_normal())
        return foreground(camera_view(sharp, factor=factor, blur_px=own), style.blur_px), sharp

    blurred, sharp = zip(*in_parallel(draw, range(count)), strict=True)
    return Examples(np.stack(blurred), np.stack(sharp))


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
        raise FlimfuseError(f"Each side of the library's images needs {LEAST_SIDE_PX * binning} pixels.")
    finer = len(sharp[0]) // len(blurred[0])
    blurred = [binned(image[:height, :width], binning) for image in blurred]
    shape = tuple(side * factor for side in blurred[0].shape)
    sharp = [resized(image[: height * finer, : width * finer], shape) for image in sharp]
    rng, side = np.random.default_rng(seed), min(_SIDE, *blurred[0].shape)
    count = math.ceil(size / side**2)
    variances = [preparation.noise_variance(image) for image in blurred]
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
