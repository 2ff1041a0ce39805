"""The rig file. ``docs/settings.md`` explains each setting."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, model_validator

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_FPS
from flimfuse.core.methods import RECONSTRUCTIONS, Traits
from flimfuse.core.model import Model
from flimfuse.core.text import read_text

DEFAULT_ADDRESS = "tcp://127.0.0.1:5590"


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path.expanduser()


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_word)
Word = Annotated[str, AnyCase]
RigPath = Annotated[Path, AfterValidator(_beside_file)]
"""A path that is relative to the rig file."""
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Fps = Annotated[float, Field(ge=1e-4, le=MAX_FPS)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Layout = Annotated[Literal["flimera", "square"], AnyCase]
Mover = Annotated[Literal["stage", "shifter"], AnyCase]


class DaemonSettings(Model):
    address: str = DEFAULT_ADDRESS
    keys: RigPath | None = None
    reserve_gb: NotNegative = 2.0
    job_timeout_s: Positive | None = None


class LaserSettings(Model):
    rate_mhz: float = Field(ge=1e-3, le=1000)

    @property
    def period_ns(self) -> float:
        return 1000 / self.rate_mhz


class AcquisitionSettings(Model):
    fps: Fps = 10.0
    exposure_ms: Positive | None = None
    trigger: Annotated[Literal["software", "spad", "camera", "external"], AnyCase] = "software"
    timeout_s: Positive = 10.0
    settle_ms: NotNegative = 20.0
    backlash_um: NotNegative = 0.0


class CameraSettings(Model):
    driver: Annotated[Literal["micro-manager", "simulated", "replay"], AnyCase] = "micro-manager"
    config: RigPath | None = None
    adapters: RigPath | None = None
    files: tuple[RigPath, ...] = ()
    properties: dict[str, str | int | float] = Field(default_factory=dict)
    roi: tuple[int, int, int, int] | None = None
    rate_property: str | None = None
    counter_key: str | None = None
    counter_start: int = 0
    buffer_mb: int = Field(400, ge=1, le=65536)
    objective: str = ""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.driver == "micro-manager" and self.config is None:
            raise ValueError("config must name the rig's Micro-Manager .cfg file")
        if self.driver == "replay" and not self.files:
            raise ValueError("files must list the images to replay")
        return self


class SpadSettings(Model):
    driver: str
    layout: Layout
    sync_delay_ns: float = 0.0
    irf: RigPath | None = None
    irf_bin_width_ns: Positive | None = None
    options: dict[str, Any] = Field(default_factory=dict)


class RegistrationSettings(Model):
    factor: int = Field(4, ge=1, le=32)
    pitch_um: Positive | None = None
    aligned: bool = False
    points: RigPath | None = None


class ScanSettings(Model):
    mover: Mover = "stage"
    device: str | None = None


class Recipe(Model):
    """How a frame's exposures become its result."""

    reconstruction: Word = "sisifus"
    options: dict[str, JsonValue] = Field(default_factory=dict)
    files: dict[Name, RigPath] = Field(default_factory=dict)
    preset: Word = "live"
    method: Word = "mle"
    maps: tuple[Name, ...] = ()
    exclude_bins: tuple[tuple[int, int], ...] = ()
    lifetimes_ns: tuple[Positive, Positive] | None = None
    donor_lifetime_ns: Positive | None = None
    track_drift: bool = True
    seed: Seed = 0

    @model_validator(mode="after")
    def _known_reconstruction(self) -> Self:
        if self.reconstruction not in RECONSTRUCTIONS:
            known = ", ".join(RECONSTRUCTIONS)
            raise ValueError(f"there is no reconstruction {self.reconstruction!r}; choose from {known}")
        return self

    @property
    def traits(self) -> Traits:
        return RECONSTRUCTIONS[self.reconstruction]

    def using(self, reconstruction: str | None) -> Self:
        """The same by another reconstruction, which leaves this one's options and files behind."""
        if reconstruction is None or _word(reconstruction) == self.reconstruction:
            return self
        return self.changed(reconstruction=reconstruction, options={}, files={})

    @property
    def label(self) -> str:
        """The preset of plain SiSIFUS, or else the reconstruction."""
        return self.preset if self.reconstruction == "sisifus" else self.reconstruction

    @property
    def upsampled(self) -> tuple[str, ...]:
        """The fitted maps that are upsampled: the lifetime, then ``maps``."""
        return tuple(dict.fromkeys(("lifetime", *self.maps)))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The images in a result that has lifetimes."""
        return ("intensity", *(name + ending for name in self.upsampled for ending in ("", "_std")))


class SimulationSettings(Model):
    size: Annotated[Literal["small", "full"], AnyCase] = "small"
    scene: Word = "membranes"
    brightness_file: RigPath | None = None
    lifetime_file: RigPath | None = None
    photons: float = Field(150.0, gt=0, le=20_000)
    camera_photons: float = Field(400.0, gt=0, le=1e7)
    background: float = Field(0.01, ge=0, le=10)
    readout_hz: Positive = 25_000.0
    motion_px_s: NotNegative = 3.0
    bleaching_per_s: NotNegative = 0.002
    faults: bool = True
    rotation_deg: float = 7.0
    mirrored: bool = False
    drift_px_s: float = 0.0
    move_error: float = Field(0.0, gt=-1, lt=1)
    backlash_um: NotNegative = 0.0
    lost_share: float = Field(0.0, ge=0, lt=1)
    calibrated: bool = True
    pool: int = Field(0, ge=0, le=64)
    seed: Seed = 0


class RigSettings(Model):
    data_folder: RigPath = Field(Path("runs"), validate_default=True)
    calibration_folder: RigPath = Field(Path("calibration"), validate_default=True)
    laser: LaserSettings
    camera: CameraSettings
    spad: SpadSettings
    daemon: DaemonSettings = DaemonSettings()
    acquisition: AcquisitionSettings = AcquisitionSettings()
    registration: RegistrationSettings = RegistrationSettings()
    scan: ScanSettings = ScanSettings()
    processing: Recipe = Recipe()
    simulation: SimulationSettings = SimulationSettings()
    folder: RigPath = Field(Path(), validate_default=True)

    @model_validator(mode="after")
    def _registration_can_be_trusted(self) -> Self:
        if (self.registration.aligned or self.registration.points) and self.camera.driver != "replay":
            raise ValueError(
                "registration.aligned and registration.points are for replayed files; "
                "register a live camera with `flimfuse calibrate registration`"
            )
        return self


def load_settings(path: str | Path) -> RigSettings:
    """Read and check a rig file."""
    path = Path(path).expanduser()
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths in single quotes." if "\\" in str(error) or "hex" in str(error) else ""
        raise FlimfuseError(f"{path} is not valid TOML: {error}.{hint}") from None
    return RigSettings.checked(values, str(path), context=path.absolute().parent)
