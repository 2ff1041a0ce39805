"""Files from one detector alone as runs: what ``enlarge``, ``sharpen``, ``sim`` and ``fuse`` take.

``given`` are the options of the recipe, the reconstruction's own among them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.core.options.example_based import SharpenOptions
from flimfuse.core.options.fit import FitOptions
from flimfuse.core.progress import Progress
from flimfuse.core.recipe import Recipe
from flimfuse.registration.homography import own_grid
from flimfuse.runs.importing import Import
from flimfuse.runs.loading import SpadFiles
from flimfuse.runs.raw import Raw
from flimfuse.storage.readers import load, open_volume, read_frames, read_image, read_method_files
from flimfuse.storage.run.reader import Run


def enlarged(
    out: Path,
    source: str,
    given: dict[str, Any],
    described: dict[str, Any],
    factor: int,
    pixel_um: float | None,
    progress: Progress,
) -> Run:
    """A cube, fitted by τ-Net unless the recipe names a method, or a lifetime map."""
    from flimfuse.processing.sri_flimnet.enlarge import default_method
    from flimfuse.processing.sri_flimnet.weight_files import weight_bytes

    recipe, loader = Recipe().changed(reconstruction="sri-net", **given), SpadFiles(described)
    spad, paths = loader.cube_or_map(source), dict(recipe.files)
    if isinstance(spad, Cube):
        if "photons" in paths:
            raise FlimfuseError("--photons goes with a lifetime map. A cube has its own.")
        recipe = recipe.changed(method=given.get("method", default_method(spad.gate_ns)))
    elif given.keys() & FitOptions.model_fields:
        raise FlimfuseError("The fit's options go with a cube, not a lifetime map.")
    weights = paths.pop("weights", None)
    files = {"weights": np.frombuffer(weight_bytes(weights, factor), np.uint8)} if weights else {}
    known = replace(loader.calibrations(spad), files=files | read_method_files(paths))
    raw = Raw(spad=spad)
    wanted = Import(out, recipe, {"files": {"lifetime_or_cube": source}})
    return wanted.run([raw], 1, own_grid(raw.spad_shape, factor, pixel_um), known, progress)


def sharpened(out: Path, source: str, given: dict[str, Any], progress: Progress) -> Run:
    """One image, or exposures of one field."""
    recipe = Recipe().changed(reconstruction="example-based", **given)
    options = cast(SharpenOptions, recipe.options)
    frames, known = read_frames(source), Calibrations(files=read_method_files(recipe.files))
    grid = own_grid(frames.shape[1:], options.factor, options.pixel_nm / 1000)
    return Import(out, recipe, {"files": {"image": source}}).run(_planes([frames]), 1, grid, known, progress)


def fused(
    out: Path, top: str, bottom: str, given: dict[str, Any], pixel_um: float | None, progress: Progress
) -> Run:
    """Two light-sheet volumes, read a slice at a time. Each pair of slices becomes a frame."""
    from flimfuse.processing.bigfuse.seam import check_shapes

    wanted = Import(
        out, Recipe().changed(reconstruction="bigfuse", **given), {"files": {"top": top, "bottom": bottom}}
    )
    with open_volume(top) as first, open_volume(bottom) as second:
        check_shapes(first.shape, second.shape)
        grid = own_grid(first.shape[1:], 1, pixel_um)
        pairs = map(np.stack, zip(first, second, strict=True))
        return wanted.run(_planes(pairs), len(first), grid, Calibrations(), progress)


def structured(
    out: Path,
    source: str,
    given: dict[str, Any],
    calibration: Path | None,
    camera: dict[str, Any],
    progress: Progress,
) -> Run:
    """Structured-illumination frames. A volume becomes one frame for each plane.

    ``camera`` has a number or a file for ``gain``, ``offset``, and ``read_noise`` or ``read_variance``.
    """
    from flimfuse.processing.b_sim.photons import checked_frames

    recipe = Recipe().changed(reconstruction="b-sim", **given)
    frames, files = np.squeeze(load(source, {2, 3, 4})[0]), read_method_files(recipe.files)
    if "patterns" in files and len(files["patterns"]) != recipe.options.exposures:
        recipe = recipe.changed(angles=1, phases=len(files["patterns"]))
    options = cast(SimOptions, recipe.options)
    if options.z_step_nm and frames.ndim == 3:
        if len(frames) % options.exposures:
            raise FlimfuseError(f"{len(frames)} frames do not make planes of {options.exposures} each.")
        frames = frames.reshape(-1, options.exposures, *frames.shape[1:])
    planes = checked_frames(frames, volume=bool(options.z_step_nm)).swapaxes(0, 1)
    known = Calibrations(camera=_camera(calibration, camera, planes.shape[2:]), files=files)
    grid = own_grid(planes.shape[2:], 2, options.pixel_nm / 1000)
    return Import(out, recipe, {"files": {"frames": source}}).run(
        _planes(planes), len(planes), grid, known, progress
    )


def _planes(exposures: Iterable[np.ndarray]) -> Iterator[Raw]:
    return (Raw(plane, place={"step": {"z": z}}) for z, plane in enumerate(exposures))


def _camera(calibration: Path | None, given: dict[str, Any], shape: tuple[int, ...]) -> CameraCalibration:
    """What is given overrules the calibration."""
    from flimfuse.processing.b_sim.photons import camera_map

    values = {name: _number_or_map(text) for name, text in given.items() if text is not None}
    if "read_variance" in values:
        if "read_noise" in values:
            raise FlimfuseError("Give --read-noise or --read-variance, not both.")
        values["read_noise"] = np.sqrt(camera_map(values["read_variance"], "read_variance", shape))
    stored = CameraCalibration.load(calibration) if calibration else None
    gain, offset, read_noise = (
        camera_map(values.get(name, getattr(stored, name, None)), name, shape)
        for name in ("gain", "offset", "read_noise")
    )
    return CameraCalibration(gain=gain, offset=offset, read_noise=read_noise)


def _number_or_map(text: str) -> np.ndarray:
    try:
        return np.array(float(text))
    except ValueError:
        return read_image(text)
