"""A pair of users' files as a run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.acquisition.readiness import assess, check_registration
from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.checks import shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Circumstances, Registration
from flimfuse.core.job import Calibrations, FittedMap, Job, Outcome, Pair
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import Recipe, RigSettings
from flimfuse.processing.pipeline import check_recipe, reconstruct
from flimfuse.processing.runtime.executors import Engine
from flimfuse.registration.automatic import find_registration
from flimfuse.registration.homography import aligned, from_points, register, with_factor
from flimfuse.registration.layout import FLIMERA_SHAPE
from flimfuse.runs.process import FILE_PRESET
from flimfuse.storage.calibration_folder import load_calibration
from flimfuse.storage.formats.text_files import read_irf, read_point_pairs
from flimfuse.storage.readers import read_image, read_image_or_cube
from flimfuse.storage.run.whole_runs import Raw, store_run

LAYOUTS = ("flimera", "square")


@dataclass(frozen=True)
class Geometry:
    """How two files lie on each other. ``registration`` is ``"aligned"``, ``"auto"``, or a file."""

    registration: str | None = None
    layout: str | None = None
    factor: int = 4
    pitch_um: float | None = None


def file_recipe(rig: RigSettings | None, preset: str | None, **changes: Any) -> Recipe:
    """SiSIFUS with the rig's fit, if there is a rig, and these changes."""
    recipe = (rig.processing if rig else Recipe()).changed(
        reconstruction="sisifus", preset=preset or FILE_PRESET, **changes
    )
    check_recipe(recipe)
    return recipe


def read_pair(
    intensity: str | Path,
    lifetime_or_cube: str | Path,
    rig: RigSettings | None,
    period_ns: float | None,
    bin_width_ns: float | None,
    axes: str | None = None,
    lifetime_std: str | None = None,
) -> tuple[np.ndarray, Cube | np.ndarray]:
    """The image, and the cube or the samples."""
    image = read_image(intensity)
    period_ns = rig.laser.period_ns if rig and period_ns is None else period_ns
    spad = read_image_or_cube(lifetime_or_cube, period_ns, bin_width_ns, axes)
    if not isinstance(spad, Cube):
        return image, samples_of(spad, read_image(lifetime_std) if lifetime_std else None)
    if lifetime_std:
        raise FlimfuseError("--lifetime-std goes with a lifetime map. A cube's errors come from its fit.")
    return image, spad


def samples_of(lifetime: np.ndarray, errors: np.ndarray | None) -> np.ndarray:
    """A lifetime map and its errors as (2, y, x)."""
    if errors is not None and errors.shape != lifetime.shape:
        raise FlimfuseError(
            f"The errors are {shape_text(errors.shape)}, but the lifetimes are {shape_text(lifetime.shape)}."
        )
    return np.stack([lifetime, np.full(lifetime.shape, np.nan) if errors is None else errors]).astype(
        np.float32
    )


def file_calibrations(
    cube: Cube | None, calibration: Path | None, irf: str | None, irf_bin_width_ns: float | None
) -> Calibrations:
    """The calibration and the response that are named for a cube."""
    if cube is None and (calibration or irf):
        raise FlimfuseError(
            "An IRF or a calibration applies to a cube of photon counts, not to a lifetime map."
        )
    return Calibrations(
        spad=SpadCalibration.load(calibration) if calibration else None,
        irf=Response(*read_irf(irf, cube.bin_width_ns, irf_bin_width_ns)) if cube and irf else None,
    )


def place_files(
    image: np.ndarray, spad: Cube | np.ndarray, geometry: Geometry, rig: RigSettings | None
) -> tuple[Registration, Calibrations]:
    """The registration of two files, and the rig's calibrations if a rig file is given."""
    cube = spad if isinstance(spad, Cube) else None
    shape = spad.counts.shape if isinstance(spad, Cube) else spad.shape[1:]
    now = Circumstances(
        camera_shape=image.shape,
        spad_shape=shape,
        bin_width_ns=cube.bin_width_ns if cube else None,
        period_ns=cube.period_ns if cube else None,
        calibrated=True,
    )
    if rig:
        if geometry != Geometry():
            raise FlimfuseError(
                "The rig file sets the registration, layout and grid. Give it, or those options."
            )
        ready = assess(rig, now)
        if ready.withheld or not ready.registration:
            raise FlimfuseError(ready.withheld)
        return ready.registration, ready.calibrations
    return with_factor(
        _registration(image, cube, geometry, now), geometry.factor, geometry.pitch_um
    ), Calibrations()


def _registration(
    image: np.ndarray, cube: Cube | None, geometry: Geometry, now: Circumstances
) -> Registration:
    how, layout = geometry.registration, geometry.layout and geometry.layout.lower()
    sensor_shape = now.spad_shape[0], now.spad_shape[1]
    if layout not in (None, *LAYOUTS):
        raise FlimfuseError(f"There is no sensor layout {layout!r}; choose from {', '.join(LAYOUTS)}.")
    if how and how.lower().endswith(".json"):
        found = load_calibration(Path(how), Registration)
        check_registration(found, layout or found.layout, now)
        return found
    looks_paired = cube is not None and sorted(sensor_shape) == sorted(FLIMERA_SHAPE)
    if not how and (layout == "flimera" or (looks_paired and not layout)):
        raise FlimfuseError(
            f"The columns of a FLIMera ({shape_text(sensor_shape)}) are not evenly spaced, "
            "so this needs a registration "
            "and a sensor layout (--registration and --layout flimera), or the rig file (--rig). "
            "If the array is evenly spaced after all, give --layout square."
        )
    if how and not layout:
        raise FlimfuseError(
            "A registration needs the sensor layout too: --layout flimera or --layout square."
        )
    layout = layout or "square"
    if not how or how.lower() == "aligned":
        return aligned(image.shape, layout, sensor_shape)
    if how.lower() != "auto":
        return from_points(*read_point_pairs(Path(how)), layout, sensor_shape)
    if cube is None:
        raise FlimfuseError(
            "Automatic registration needs a cube of photon counts. For a lifetime map, give points."
        )
    return find_registration(image, cube.counts.sum(axis=-1), layout)


def upsample_files(
    out: Path,
    image: np.ndarray,
    spad: Cube | np.ndarray,
    registration: Registration,
    calibrations: Calibrations,
    recipe: Recipe,
    sources: dict[str, object],
    progress: Progress = silent,
    engine: Engine | None = None,
) -> Outcome:
    """Make the result, then store it as a run of one frame with its raw data.

    A refusal leaves nothing behind.
    """
    pair = Pair(
        register(image, registration, calibrations.camera),
        spad if isinstance(spad, Cube) else FittedMap(*spad),
    )
    job = Job([pair], registration, replace(calibrations, camera=None))
    outcome = reconstruct(job, recipe, progress)
    if not outcome.quality["samples"]:
        raise FlimfuseError(f"No pixel has a lifetime: {sources['lifetime_or_cube']} holds no decay.")
    store_run(out, [(Raw(image[None], spad), outcome)], registration, calibrations, recipe, sources)
    return outcome
