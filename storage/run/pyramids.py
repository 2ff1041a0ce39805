"""Coarser copies of large results, for napari and other OME-Zarr viewers."""

from pathlib import Path

import cv2
import numpy as np

from flimfuse.core.progress import Progress, silent
from flimfuse.storage.disk import make_folder, writing
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.metadata import coarser
from flimfuse.storage.run.reader import open_run
from flimfuse.storage.run.writer import RunWriter

LARGEST_PLAIN_SIDE = 2048  # viewers show an image up to this size at once
COARSEST_SIDE = 256


def add_pyramids(path: str | Path, progress: Progress = silent) -> None:
    """Halve the current results until they fit in 256 pixels, if they are large or are mosaics.

    It takes the run's lock, and writes only what is missing. A level is announced once it is whole.
    """
    folder = RunFolder(path)
    large = any(max(results.shape) > LARGEST_PLAIN_SIDE for results in folder.result_sets[-1:])
    if not (folder.result_sets and (large or "stitched_from" in folder.info.settings)):
        return
    with RunWriter(path), writing(folder.path):
        run = open_run(path)
        results, done = run.result_sets[-1], [frame.record.index for frame in run if frame.processed]
        for count, index in enumerate(done):
            progress("Adding pyramids", count / len(done))
            for name in results.outputs:
                _fill(run.result_array(results, name), index)


def halved(image: np.ndarray) -> np.ndarray:
    """The mean of what is known in each 2×2 block. An odd last row or column stands alone."""
    image = np.pad(image, [(0, length % 2) for length in image.shape], constant_values=np.nan)
    known = np.isfinite(image)
    total, share = (
        cv2.resize(part, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for part in (np.where(known, image, np.float32(0)), known.astype(np.float32))
    )
    with np.errstate(invalid="ignore"):
        return total / share


def _fill(full: Array, index: int) -> None:
    """A result never changes within its set, so a sound chunk is right. A damaged result gets none."""
    levels = [full]
    while max(levels[-1].chunk) > COARSEST_SIDE:
        levels.append(coarser(full, len(levels)))
    if any(level.fault(index) for level in levels[1:]) and not full.fault(index):
        image = full.read(index)[0]
        for level in levels[1:]:
            make_folder(level.path)
            level.write(index, image := halved(image))
