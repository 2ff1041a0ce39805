"""Calibration records of the two detectors, and the format that they are kept in.

A record is stored as named numeric arrays: one for each map, and ``header``, UTF-8 JSON as bytes, which holds
the kind of record, the format version, the conditions and every plain number (null where unknown).
"""

import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from flimfuse.core.checks import checked_timing, real_array, shape_text
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError

FORMAT_VERSION = 1
Conditions = Mapping[str, str | int | float | bool]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Record:
    """What both records share. ``conditions`` are the settings that the calibration was made under."""

    kind: ClassVar[str]
    conditions: dict[str, str | int | float | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.conditions.items()}
        for name, value in plain.items():
            if not isinstance(name, str) or not isinstance(value, str | int | float) or value != value:
                raise FlimfuseError(f"The condition {name!r} must be text, a number, true or false.")
        object.__setattr__(self, "conditions", plain)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The whole record as numeric arrays, for a file, a run or a message."""
        header: dict[str, Any] = {"kind": self.kind, "version": FORMAT_VERSION}
        arrays = {}
        for name in (f.name for f in fields(self)):
            value = getattr(self, name)
            if isinstance(value, np.ndarray):
                arrays[name] = value.astype(np.uint8) if value.dtype == bool else value
            else:
                header[name] = value if name == "conditions" else None if math.isnan(value) else float(value)
        return {"header": np.frombuffer(json.dumps(header, sort_keys=True).encode(), np.uint8), **arrays}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The record that ``to_arrays`` described."""
        try:
            header = json.loads(np.asarray(arrays["header"], np.uint8).tobytes())
            if header["kind"] != cls.kind:
                raise FlimfuseError(f"This is a {header['kind']} calibration, not a {cls.kind} calibration.")
            if header["version"] > FORMAT_VERSION:
                raise FlimfuseError(
                    f"The calibration has format version {header['version']}, and this flimfuse reads up to "
                    f"{FORMAT_VERSION}: upgrade flimfuse."
                )
            values: dict[str, Any] = {k: math.nan if v is None else v for k, v in header.items()}
            values |= {f.name: arrays[f.name] for f in fields(cls) if f.type is np.ndarray}
            return cls(**{f.name: values[f.name] for f in fields(cls)})
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FlimfuseError(f"This is not a whole {cls.kind} calibration ({error!r}).") from error

    def save(self, path: str | Path) -> None:
        """Write an NPZ file under exactly this name, which must be new."""
        arrays: dict[str, Any] = self.to_arrays()
        try:
            with Path(path).open("xb") as file:
                try:
                    np.savez_compressed(file, **arrays)
                except BaseException:
                    file.close()
                    Path(path).unlink()
                    raise
        except FileExistsError:
            raise FlimfuseError(f"{path} already exists; choose another name.") from None
        except OSError as error:
            raise FlimfuseError(f"Cannot write {path}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a file that ``save`` wrote."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                return cls.from_arrays(dict(arrays))
        except OSError as error:
            raise FlimfuseError(f"Cannot read {path}: {error.strerror or error}.") from error
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise FlimfuseError(f"{path} is damaged, or is not a calibration file.") from error
        except FlimfuseError as error:
            raise FlimfuseError(f"{path}: {error}") from error

    def _keep(self, name: str, ndim: int, like: str | None = None, least: float = -math.inf) -> None:
        """Check one array, and replace it by a read-only copy: float32, or bool for the masks."""
        array = real_array(getattr(self, name), f"calibration's {name}")
        if array.ndim != ndim or (like and array.shape != getattr(self, like).shape):
            raise FlimfuseError(f"The calibration's {name} has the wrong shape, {shape_text(array.shape)}.")
        array = array.astype(bool if name in ("dead", "hot") else np.float32, order="C")
        if not (np.isfinite(array).all() and array.min() >= least):
            raise FlimfuseError(f"The calibration's {name} holds impossible values.")
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    def _match(self, conditions: Conditions | None, *pairs: tuple[str, object, object]) -> None:
        """Refuse unless each (name, then, now) agrees, and each recorded condition too if any are given."""
        if conditions is not None:
            pairs += tuple((k, v, conditions.get(k, "not set")) for k, v in self.conditions.items())
        for name, then, now in pairs:
            if isinstance(then, float) and isinstance(now, int | float):
                same = math.isclose(then, now, rel_tol=1e-4)
            else:
                same = then == now
            if not same:
                raise FlimfuseError(
                    f"The {self.kind} calibration was made with {name} {then}, but here it is {now}: "
                    "restore that setting or calibrate again."
                )


@dataclass(frozen=True, eq=False, kw_only=True)
class SpadCalibration(_Record):
    """The faults of a SPAD array, and its instrument response once they are removed.

    A photon that arrives at the common time t is timed by a pixel at
    ``pivot_ns + skew_ns + (t - pivot_ns) / time_scale``, on bins of the relative widths ``bin_widths``.
    Every pixel counts from ``window_start_ns`` to ``window_stop_ns`` of common time, where its bins allow.
    ``dark_counts`` are per laser period's worth of bins, in ``dark_exposure_ms`` (NaN if unknown), before
    pile-up. ``lifetime_ns`` is that of the reference dye, and NaN if the reference was the response itself.
    """

    kind: ClassVar[str] = "SPAD"
    bin_width_ns: float
    period_ns: float
    dead: np.ndarray
    hot: np.ndarray
    dark_counts: np.ndarray
    dark_exposure_ms: float
    skew_ns: np.ndarray
    time_scale: np.ndarray
    pivot_ns: float
    bin_widths: np.ndarray
    window_start_ns: float
    window_stop_ns: float
    irf: np.ndarray
    irf_step_ns: float
    irf_start_ns: float
    lifetime_ns: float = math.nan

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_timing(self.bin_width_ns, self.period_ns)
        self._keep("dead", 2)
        for name, least in (("hot", 0), ("dark_counts", 0), ("skew_ns", -math.inf), ("time_scale", 0.1)):
            self._keep(name, 2, "dead", least)
        self._keep("bin_widths", 1, least=0.01)
        self._keep("irf", 1, least=0)
        times = (
            self.pivot_ns + self.irf_start_ns + self.irf_step_ns + self.window_start_ns + self.window_stop_ns
        )
        ordered = self.irf_step_ns > 0 and self.window_stop_ns > self.window_start_ns
        if not (math.isfinite(times) and ordered and self.irf.any()) or self.dark_exposure_ms <= 0:
            raise FlimfuseError("The calibration's response, window or exposure is impossible.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The (y, x, bin) of the cubes that it fits."""
        return (*self.dead.shape, len(self.bin_widths))

    @property
    def response(self) -> Response:
        """The instrument response, in common time."""
        return Response(self.irf.astype(np.float64), self.irf_step_ns, self.irf_start_ns)

    def check(
        self,
        shape: tuple[int, ...],
        bin_width_ns: float,
        period_ns: float,
        conditions: Conditions | None = None,
    ) -> None:
        """Refuse a cube of another (y, x, bin), timing or, unless they are None, conditions."""
        self._match(
            conditions,
            ("shape", shape_text(self.shape), shape_text(shape)),
            ("bin_width_ns", float(self.bin_width_ns), float(bin_width_ns)),
            ("period_ns", float(self.period_ns), float(period_ns)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CameraCalibration(_Record):
    """Per-pixel offset (ADU), gain (ADU per electron) and read noise (ADU) of a camera."""

    kind: ClassVar[str] = "camera"
    offset: np.ndarray
    gain: np.ndarray
    read_noise: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep("offset", 2)
        self._keep("gain", 2, "offset", least=1e-6)
        self._keep("read_noise", 2, "offset", least=0)

    def check(self, shape: tuple[int, ...], conditions: Conditions | None = None) -> None:
        """Refuse a frame of another (y, x) or, unless they are None, other conditions."""
        self._match(conditions, ("shape", shape_text(self.offset.shape), shape_text(shape)))

    def electrons(self, frames: np.ndarray) -> np.ndarray:
        """Whole frames (..., y, x), from ADU."""
        return (frames - self.offset) / self.gain
