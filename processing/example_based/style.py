"""Which filaments to draw, so that the library looks like the image."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.example_based import SharpenOptions
from flimfuse.processing.example_based.ridges import measure_ridges

_BLUR_DOUBT = 1.5  # a stated blur may be too narrow by this factor
ROUGH_WIDTH = 0.55  # in blurs


@dataclass(frozen=True)
class Style:
    """The FWHM in pixels of the blur and of the filaments, and how they are labelled.

    ``spread`` is the standard deviation of their brightness's logarithm, and ``rough_share`` is the share
    that are thick and beaded.
    """

    blur_px: float
    filament_px: float
    spread: float = 0.4
    rough_share: float = 0.25

    def own_blur_px(self, rough: float) -> float:
        """The blur was measured on ridges, so the thickness of a ``rough`` share of them is partly in it."""
        return self.blur_px * math.sqrt(1 - rough * ROUGH_WIDTH**2 / 2)

    def binned(self, binning: int) -> "Style":
        """The same on a grid that many times coarser."""
        return replace(self, blur_px=self.blur_px / binning, filament_px=self.filament_px / binning)


def fitted_style(image: np.ndarray, options: SharpenOptions) -> Style:
    """The style of the image's ridges, whose squared width is that of the blur plus that of the filaments.

    If that makes the blur far wider than stated, the filaments are taken to be thick instead. Where too few
    ridges stand out from the noise, the stated widths hold.
    """
    filament = options.filament_fwhm_nm / options.pixel_nm
    stated = options.blur_fwhm_nm and options.blur_fwhm_nm / options.pixel_nm
    ridges = measure_ridges(image, guess_px=stated)
    if ridges and ridges.width_px > 1.2 * filament:
        blur = min(math.sqrt(ridges.width_px**2 - filament**2), _BLUR_DOUBT * (stated or math.inf))
        rough = float(np.clip((ridges.raggedness - 0.04) / 0.15, 0, 0.75))
        return Style(blur, math.sqrt(ridges.width_px**2 - blur**2), min(ridges.spread, 0.6), rough)
    if stated:
        return Style(stated, filament)
    raise FlimfuseError(
        "The blur cannot be measured: too few filaments stand out from the noise, or they look no wider than "
        "filament_fwhm_nm. Check pixel_nm, and give blur_fwhm_nm (--blur-fwhm-nm)."
    )
