"""B-SIM's options."""

from typing import Self

from pydantic import model_validator

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import option
from flimfuse.core.options.base import TorchOptions

IMAGES = ("intensity", "intensity_std", "intensity_lower", "intensity_upper")


class SimOptions(TorchOptions):
    """See ``reconstruct_sim``. Without ``gain``, ``offset`` and ``read_noise``, a calibration gives them."""

    na: float = option(..., "The objective's numerical aperture.", gt=0, le=1.8)
    wavelength_nm: float = option(..., "Of the emission.")
    pixel_nm: float = option(..., "A camera pixel's width on the sample.")
    gain: float | None = option(None, "ADU per electron.", gt=0)
    offset: float | None = option(None, "In ADU.")
    read_noise: float | None = option(None, "In ADU rms.", ge=0)
    angles: int = option(3, "Directions of the fringes.", ge=1, le=64)
    phases: int | None = option(None, "Phases of each angle: 3, or 5 in a volume.", ge=1, le=64)
    background: float | None = option(None, "Photons in a pixel and frame. Estimated if absent.", ge=0)
    psf_pixel_nm: float | None = option(None, "The PSF's pixels, if not half the camera's.", ge=1)
    attenuation: float | None = option(None, "Of the OTF; 0 is ideal. Fitted if absent.", ge=0, le=5)
    z_step_nm: float | None = option(None, "Between the planes of a volume.")
    excitation_nm: float | None = option(None, "The laser's wavelength, for a volume.")
    refractive_index: float | None = option(None, "Of the immersion, for a volume.", ge=1, le=2)
    sample: bool = option(False, "Sample the posterior, for intervals.")
    level: float = option(0.95, "The intervals' probability.", ge=0.5, le=0.99)
    max_steps: int = option(12_000, "Where sampling gives up on converging.", ge=250, le=1_000_000)

    @model_validator(mode="after")
    def _possible_optics(self) -> Self:
        for name, low in (("wavelength_nm", 200), ("excitation_nm", 200), ("pixel_nm", 5), ("z_step_nm", 10)):
            if (value := getattr(self, name)) is not None and not low <= value <= 5000:
                raise ValueError(f"{name} must be in nanometres, from {low} to 5000, not {value:g}")
        if not self.limit_nm / 16 <= self.pixel_nm <= self.limit_nm:
            raise ValueError(
                f"pixel_nm is a camera pixel's width on the sample, and with these optics must be from "
                f"{self.limit_nm / 16:.0f} to {self.limit_nm:.0f}, not {self.pixel_nm:g}"
            )
        if self.z_step_nm and not (self.excitation_nm and self.refractive_index):
            raise ValueError("a volume needs excitation_nm and refractive_index as well as z_step_nm")
        if self.refractive_index and self.refractive_index <= self.na:
            raise ValueError(f"na, {self.na:g}, must be below refractive_index, {self.refractive_index:g}")
        return self

    @property
    def limit_nm(self) -> float:
        """The finest period that the objective passes."""
        return self.wavelength_nm / (2 * self.na)

    @property
    def cutoff(self) -> float:
        """The highest frequency that the objective passes, in cycles per fine pixel."""
        return self.pixel_nm / 2 / self.limit_nm

    @property
    def steps(self) -> int:
        """The phases of each angle."""
        return self.phases or (5 if self.z_step_nm else 3)

    @property
    def exposures(self) -> int:
        return self.angles * self.steps

    @property
    def images(self) -> tuple[str, ...]:
        return IMAGES if self.sample else IMAGES[:1]

    @property
    def joins_planes(self) -> bool:
        return bool(self.z_step_nm)

    def check_shots(self, name: str, exposures: int | None, planes: bool) -> None:
        if self.z_step_nm and not planes:
            raise FlimfuseError(
                "The planes of a volume (z_step_nm) cannot be reconstructed one at a time. "
                "Run `flimfuse sim` on the whole stack."
            )
        super().check_shots(name, exposures, planes)
