"""From a raw image to its sharp picture."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from flimfuse.core.checks import check_seed, real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_IMAGE_PIXELS
from flimfuse.core.options.example_based import SharpenOptions
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.example_based import preparation
from flimfuse.processing.example_based.assembly import assemble
from flimfuse.processing.example_based.examples import drawn_examples, paired_examples
from flimfuse.processing.example_based.library import build_library
from flimfuse.processing.example_based.pairs import matched_pairs
from flimfuse.processing.example_based.preparation import LEAST_SIDE_PX, binned, resized
from flimfuse.processing.example_based.result import Sharpened, reconciled
from flimfuse.processing.example_based.style import fitted_style


def sharpen_by_example(
    image: ArrayLike,
    *,
    library: tuple[ArrayLike, ArrayLike] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **settings: Any,
) -> Sharpened:
    """Estimate a picture ``factor`` times finer from one raw (y, x) image. It can invent detail.

    Each patch p_i is explained by a library entry x_i, with blurred half L and sharp half S, under

        P(x) ∝ Π_i exp(−|p_i − g_i·L(x_i)|² / 2s_i²) · Π_(i,j) ψ(g_i·S(x_i) − g_j·S(x_j) where they overlap)

    The result is then corrected until, blurred again, it agrees with the image within the noise.
    Offset, background, noise and the gains g come from the image. So does the blur, for which
    ``blur_fwhm_nm`` is the starting point. ``pixel_nm`` is a pixel's size on the specimen, and is the
    only one of the ``settings`` that is required.

    The library has about ``library_size`` entries, of drawn filaments ``filament_fwhm_nm`` wide. Or give
    ``library=(blurred, sharp)``: images or stacks from the same microscope, in register, with ``sharp``
    a whole factor finer. The blur is then measured between the two. NaN is refused.

    >>> from flimfuse.core.images import camera_view
    >>> from flimfuse.simulators.filaments import draw_filaments
    >>> truth = draw_filaments((200, 200), spacing_px=150, length_px=130, seed=3)
    >>> image = camera_view(truth, factor=5, blur_px=341 / 160)
    >>> result = sharpen_by_example(image, pixel_nm=160, blur_fwhm_nm=341, library_size=20_000)
    >>> result.mean.shape, result.explained > 0.95
    ((200, 200), True)
    """
    options = SharpenOptions.checked(settings, "Options")
    check_seed(seed)
    shape = real_array(image, "image").shape
    if len(shape) == 2 and math.prod(shape) * options.factor**2 > MAX_IMAGE_PIXELS:
        raise FlimfuseError(
            f"The image is {shape_text(shape)}, so a factor of {options.factor} gives more than the "
            f"{MAX_IMAGE_PIXELS:,} pixels allowed. Crop it, or lower the factor."
        )
    scaled, low, span = preparation.normalised(image, "image")
    with threadpool_limits(1):  # the tiles have a thread each
        mean, std, blur_px = _sharpened(scaled, options, library, seed, progress)
    progress("Matching the image", 0)
    picture, reblurred, *shares = reconciled(scaled, mean, blur_px)
    images = picture * span, np.hypot(std, picture - mean) * span, reblurred * span + low
    return Sharpened(*images, shares[0], shares[1], blur_px * options.pixel_nm)


def _sharpened(
    image: np.ndarray,
    options: SharpenOptions,
    pairs: tuple[ArrayLike, ArrayLike] | None,
    seed: int,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean, its standard deviation, and the blur in pixels.

    The work is done on grids that suit the blur, so its cost does not grow with oversampling or the factor.
    """
    progress("Measuring the blur", 0)
    if pairs is None:
        style = fitted_style(image, options)
        blur_px = style.blur_px
    else:
        blurred, sharp, blur_px = matched_pairs(pairs)
    binning = preparation.binning_for(blur_px)
    coarse, blur = binned(image, binning), blur_px / binning
    if min(coarse.shape) < LEAST_SIDE_PX:
        raise FlimfuseError(
            f"The image is {shape_text(image.shape)}; under a blur of {blur_px:.1f} pixels, "
            f"each side needs {LEAST_SIDE_PX * binning}."
        )
    variance = preparation.noise_variance(coarse)
    structure = preparation.foreground(coarse, blur, variance)
    # The noisier the image, the more of a filament it takes to place it.
    extent = min(max(2.1 / math.sqrt(preparation.signal_to_noise(structure, variance, blur)), 0.55), 1.1)
    fine, size = min(binning * options.factor, math.ceil(12 / blur), 6), options.library_size
    progress("Building the library", 0)
    if pairs is None:
        spacing = 4.5 * extent  # a wider window needs sparser examples, or no two of its patches are alike
        examples = drawn_examples(style.binned(binning), spacing=spacing, factor=fine, size=size, seed=seed)
    else:
        examples = paired_examples(
            blurred, sharp, binning=binning, factor=fine, blur_px=blur, size=size, seed=seed
        )
    library = build_library(examples, blur_px=blur, extent=extent)
    height, width = (side * options.factor for side in image.shape)
    padded = tuple(side * binning * options.factor for side in coarse.shape)
    parts = assemble(structure, variance, library, progress)
    mean, std = (resized(part, padded)[:height, :width].clip(0) for part in parts)
    return mean, std, blur_px if pairs else style.own_blur_px(style.rough_share)
