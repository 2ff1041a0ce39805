"""The rig file. ``docs/settings.md`` explains each setting."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from flimfuse.core.address import DEFAULT_ADDRESS
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.limits import MAX_FPS, MIN_FPS
from flimfuse.core.model import AnyCase, Model, NotNegative, Positive, RigPath, Seed, Word
from flimfuse.core.recipe import Recipe
from flimfuse.core.text import read_text

Fps = Annotated[float, Field(ge=MIN_FPS, le=MAX_FPS)]
Layout = Annotated[Literal["flimera", "square"], AnyCase]
Trigger = Annotated[Literal["software", "spad", "camera", "external"], AnyCase]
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
    trigger: Trigger = "software"
    pair_offset: int | None = None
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


class ChannelSettings(Model):
    exposure_ms: Positive | None = None
    camera_only: bool = False
    dye_lifetime_ns: Positive | None = None
    irf: RigPath | None = None


class AutofocusSettings(Model):
    range_um: Positive = 10.0
    step_um: Positive = 1.0

    @model_validator(mode="after")
    def _can_show_a_peak(self) -> Self:
        if not 2 <= self.range_um / self.step_um <= 200:
            raise ValueError("range_um must hold from 2 to 200 of step_um")
        return self


class RegistrationSettings(Model):
    factor: int = Field(4, ge=1, le=32)
    pitch_um: Positive | None = None
    aligned: bool = False
    points: RigPath | None = None


class ScanSettings(Model):
    mover: Mover = "stage"
    device: str | None = None


class SimulatedTiming(Model):
    readout_ms: NotNegative = 10.0
    overlap: bool = False
    counter_start: int = 1
    free_running: bool = False
    camera_late_ms: NotNegative = 0.0
    spad_late_ms: NotNegative = 0.0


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
    treated_at_s: NotNegative | None = None
    faults: bool = True
    rotation_deg: float = 7.0
    mirrored: bool = False
    drift_px_s: float = 0.0
    focus_drift_um_s: float = 0.0
    move_error: float = Field(0.0, gt=-1, lt=1)
    backlash_um: NotNegative = 0.0
    lost_share: float = Field(0.0, ge=0, lt=1)
    timing: SimulatedTiming | None = None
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
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    autofocus: AutofocusSettings = AutofocusSettings()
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

    def of_channel(self, group: str, name: str) -> ChannelSettings:
        return self.channels.get(f"{group}/{name}") or self.channels.get(name) or ChannelSettings()


def load_settings(path: str | Path) -> RigSettings:
    """Read and check a rig file."""
    path = Path(path).expanduser()
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths in single quotes." if "\\" in str(error) or "hex" in str(error) else ""
        raise FlimfuseError(f"{path} is not valid TOML: {error}.{hint}") from None
    return RigSettings.checked(values, str(path), context=path.absolute().parent)
