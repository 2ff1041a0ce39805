"""Fusing two light-sheet volumes from disk into a run, a slice at a time."""

import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np

from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.options.bigfuse import FuseOptions
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import Recipe
from flimfuse.plotting.figures import save_panels
from flimfuse.processing.bigfuse.clarity import resized
from flimfuse.processing.bigfuse.seam import Seam, check_shapes, find_seam
from flimfuse.registration.homography import own_grid
from flimfuse.storage.formats.volume import Volume
from flimfuse.storage.readers import open_volume
from flimfuse.storage.run.pyramids import add_pyramids
from flimfuse.storage.run.reader import open_run
from flimfuse.storage.run.whole_runs import Raw, store_run

Item = TypeVar("Item")
_PANEL_SIDE = 700


def fuse_files(
    top: str,
    bottom: str,
    out: Path,
    options: FuseOptions,
    pixel_um: float | None,
    progress: Progress = silent,
) -> Seam:
    """Read the views once to find the seam, and again to join them. Each slice becomes a frame of the run."""
    with open_volume(top) as first, open_volume(bottom) as second:
        check_shapes(first.shape, second.shape)
        grid = own_grid(first.shape[1:], 1, pixel_um)
        with closing(_ahead(zip(first, second, strict=True))) as pairs:
            seam = find_seam(pairs, first.shape, options, progress)
        options = options.changed(lit_from=seam.lit_from)
        recipe = Recipe(reconstruction="bigfuse", options=options.model_dump())
        with closing(_ahead(_frames(first, second, seam, options, progress))) as frames:
            store_run(out, frames, grid, Calibrations(), recipe, {"top": top, "bottom": bottom})
    add_pyramids(out, progress)
    return seam


def save_middle_slice(path: Path, out: Path, pixel_um: float | None) -> None:
    """A picture of both views of a fused run's middle slice, its result, and where that comes from."""
    run = open_run(out)
    frame = run[len(run) // 2]
    first, second = (run.exposure("camera", index) for index in frame.record.shots[0].exposures["camera"])
    panels = {
        "First view": first,
        "Second view": second,
        "Fused": frame.intensity,
        "First view's share": frame.image("first_share"),
    }
    title, step = f"{out.name}, slice {frame.record.index}", math.ceil(max(first.shape) / _PANEL_SIDE)
    shape = tuple(math.ceil(length / step) for length in first.shape)
    save_panels(
        path,
        {name: resized(image, shape) for name, image in panels.items()},
        title if step == 1 else f"{title}, in pixels of {step} × {step}",
        pixel_um and pixel_um * first.shape[1],
    )


def _frames(
    first: Volume, second: Volume, seam: Seam, options: FuseOptions, progress: Progress
) -> Iterator[tuple[Raw, Outcome]]:
    for z, pair in enumerate(zip(first, second, strict=True)):
        progress("Joining", z / len(first))
        images = (image.astype(np.float32, copy=False) for image in seam.join(z, *pair))
        yield Raw(np.stack(pair)), Outcome(dict(zip(options.images, images, strict=True)))


def _ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The items, each made on another thread while the one before it is in use."""
    waiting = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, waiting, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, waiting, None)
            yield item
