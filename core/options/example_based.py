"""The options of example-based super-resolution."""

from typing import Self

from pydantic import field_validator, model_validator

from flimfuse.core.model import option
from flimfuse.core.options.base import ReconstructionOptions

BLUR_RANGE_PX = (1.0, 24.0)
_LENGTH_RANGE_NM = (5, 100_000)


class SharpenOptions(ReconstructionOptions):
    """See ``sharpen_by_example``."""

    pixel_nm: float = option(..., "A pixel's size on the specimen.")
    blur_fwhm_nm: float | None = option(None, "The blur's rough width. It is then measured on the image.")
    factor: int = option(5, "Output pixels to an input pixel.", ge=2, le=16)
    filament_fwhm_nm: float = option(60.0, "The drawn filaments' width.")
    library_size: int = option(250_000, "Patches in the library.", ge=5_000, le=2_000_000)

    @field_validator("pixel_nm", "blur_fwhm_nm", "filament_fwhm_nm")
    @classmethod
    def _in_nanometres(cls, length: float | None) -> float | None:
        low, high = _LENGTH_RANGE_NM
        if length is not None and not low <= length <= high:
            raise ValueError(f"it must be in nanometres (not µm), from {low} to {high:,}, but is {length:g}")
        return length

    @model_validator(mode="after")
    def _blur_suits_the_pixels(self) -> Self:
        if self.blur_fwhm_nm is None:
            return self
        low, high = BLUR_RANGE_PX
        if not low <= self.blur_fwhm_nm / self.pixel_nm <= high:
            raise ValueError(
                f"the blur must be {low:g} to {high:g} pixels wide, but {self.blur_fwhm_nm:g} nm is "
                f"{self.blur_fwhm_nm / self.pixel_nm:.2g} pixels of {self.pixel_nm:g} nm. "
                "The pixel's size is that on the specimen, not on the camera's chip"
            )
        if self.filament_fwhm_nm >= self.blur_fwhm_nm:
            raise ValueError(
                "filament_fwhm_nm must be less than blur_fwhm_nm, or there is nothing to sharpen"
            )
        return self

    @property
    def images(self) -> tuple[str, ...]:
        return ("intensity", "intensity_std")
