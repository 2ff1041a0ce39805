"""Reconstructing structured-illumination frames from users' files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from flimfuse.core.calibration import CameraCalibration
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.core.progress import Progress
from flimfuse.core.settings import Recipe
from flimfuse.plotting.figures import picture_path, save_panels
from flimfuse.processing.b_sim.method import sharpen
from flimfuse.processing.b_sim.photons import camera_map, checked_frames
from flimfuse.registration.homography import own_grid
from flimfuse.runs.one_detector import reconstruct_file
from flimfuse.storage.readers import load, read_image, read_method_files
from flimfuse.storage.run.pyramids import add_pyramids
from flimfuse.storage.run.whole_runs import Raw, store_run


def sim_files(
    source: str,
    out: Path,
    recipe: Recipe,
    calibration: Path | None,
    camera: dict[str, str | None],
    progress: Progress,
) -> Outcome:
    """Write the run and its picture. A volume becomes one frame for each plane.

    ``camera`` has a number or a file for ``gain``, ``offset``, and ``read_noise`` or ``read_variance``.
    """
    options = SimOptions.checked(recipe.options.given(), "B-SIM")
    frames, files = np.squeeze(load(source, {2, 3, 4})[0]), read_method_files(recipe.files)
    if "patterns" in files and len(files["patterns"]) != options.exposures:
        options = options.changed(angles=1, phases=len(files["patterns"]))
        recipe = recipe.changed(options=options.model_dump(exclude_none=True))
    if options.z_step_nm and frames.ndim == 3:
        if len(frames) % options.exposures:
            raise FlimfuseError(f"{len(frames)} frames do not make planes of {options.exposures} each.")
        frames = frames.reshape(-1, options.exposures, *frames.shape[1:])
    shape = checked_frames(frames, volume=bool(options.z_step_nm)).shape[2:]
    maps = _camera(calibration, camera, shape)
    known, pixel_um = Calibrations(camera=maps, files=files), options.pixel_nm / 1000
    sources: dict[str, object] = {"frames": source}
    if options.z_step_nm:
        outcome = sharpen(frames, options, known, recipe.seed, progress)
        planes = [
            replace(outcome, images={name: image[z] for name, image in outcome.images.items()})
            for z in range(len(frames))
        ]
        grid = own_grid(shape, 2, pixel_um)
        store_run(out, zip(map(Raw, frames), planes, strict=True), grid, known, recipe, sources)
        add_pyramids(out, progress)
    else:
        outcome = reconstruct_file(out, Raw(frames), recipe, known, sources, 2, pixel_um, progress)
    panels = {
        "Widefield": maps.electrons(frames.mean(axis=-3)),
        "B-SIM": outcome.images["intensity"],
    } | ({"Standard deviation": outcome.images["intensity_std"]} if options.sample else {})
    if options.z_step_nm:
        panels = {f"{name}, maximum over z": image.max(axis=0) for name, image in panels.items()}
    save_panels(picture_path(out), panels, f"{out.name}, in photons a pixel", shape[1] * pixel_um)
    return outcome


def _camera(
    calibration: Path | None, given: dict[str, str | None], shape: tuple[int, ...]
) -> CameraCalibration:
    """What is given overrules the calibration."""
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
