"""The method's settings, as the function, the command and the rig file give them."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from flimfuse.processing.method import MethodOptions

BLUR_RANGE_PX = (1.0, 24.0)
_LENGTH_RANGE_NM = (5, 100_000)


class Options(MethodOptions):
    """See ``sharpen_by_example``."""

    pixel_nm: float
    blur_fwhm_nm: float | None = None
    factor: int = Field(5, ge=2, le=16)
    filament_fwhm_nm: float = 60.0
    library_size: int = Field(250_000, ge=5_000, le=2_000_000)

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
