"""B-SIM's settings, for the API, the command and the rig file alike."""

from typing import Self

from pydantic import Field, model_validator

from flimfuse.processing.method import MethodOptions

IMAGES = ("intensity", "intensity_std", "intensity_lower", "intensity_upper")


class Options(MethodOptions):
    """See ``reconstruct_sim``. Without ``gain``, ``offset`` and ``read_noise``, a calibration gives them."""

    na: float = Field(gt=0, le=1.8)
    wavelength_nm: float
    pixel_nm: float
    gain: float | None = Field(None, gt=0)
    offset: float | None = None
    read_noise: float | None = Field(None, ge=0)
    angles: int = Field(3, ge=1, le=64)
    phases: int | None = Field(None, ge=1, le=64)
    background: float | None = Field(None, ge=0)
    psf_pixel_nm: float | None = Field(None, ge=1)
    attenuation: float | None = Field(None, ge=0, le=5)
    z_step_nm: float | None = None
    excitation_nm: float | None = None
    refractive_index: float | None = Field(None, ge=1, le=2)
    sample: bool = False
    level: float = Field(0.95, ge=0.5, le=0.99)
    max_steps: int = Field(12_000, ge=250, le=1_000_000)
    device: str | None = None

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
