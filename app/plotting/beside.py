"""The picture that goes beside a run."""

import math
from pathlib import Path

import cv2
import numpy as np

from flimfuse.plotting.figures import panels_figure, save_figure
from flimfuse.plotting.plate import Plate
from flimfuse.storage.disk import refuse_existing
from flimfuse.storage.run.reader import Run

_PIXELS_ACROSS = 3600  # of all panels together; more would only cost time
_TITLES = {"intensity": "Result", "intensity_std": "Standard deviation", "first_share": "First view's share"}


def picture_path(run: Path) -> Path:
    """Beside the run, under its name."""
    return run.with_name(run.name.removesuffix(".zarr").removesuffix(".ome") + ".png")


def refuse_existing_run(run: Path) -> None:
    """Stop before any work if a run or its picture is in the way."""
    refuse_existing(run)
    refuse_existing(picture_path(run))


def save_run_picture(run: Run) -> Path:
    """The middle frame's lifetimes or, from a camera alone, its exposures beside its results."""
    frame, results, path = run[len(run) // 2], run.result_sets[-1], picture_path(run.path)
    grid = results.registrations[0]
    if not run.camera_only:
        Plate(frame.intensity, frame.lifetime, grid, run.info.simulated).save(path)
        return path
    panels = {"Input": frame.camera}
    if "first_share" in results.outputs:
        views = (run.exposure("camera", index) for index in frame.record.shots[0].exposures["camera"])
        panels = dict(zip(("First view", "Second view"), views, strict=True))
    panels |= {title: frame.image(name) for name, title in _TITLES.items() if name in results.outputs}
    title = run.path.name + (f", slice {frame.record.index}" if len(run) > 1 else "")
    width_um = grid.pixel_um and grid.pixel_um * results.shape[1]
    side = min(max(results.shape), _PIXELS_ACROSS // len(panels))
    figure = panels_figure({name: _within(image, side) for name, image in panels.items()}, title, width_um)
    save_figure(figure, path, int(np.clip(side / 4.5, 110, 300)))
    return path


def _within(image: np.ndarray, side: int) -> np.ndarray:
    size = [math.ceil(length * min(1, side / max(image.shape))) for length in image.shape[::-1]]
    return cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
