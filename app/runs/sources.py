"""What a camera's files and a SPAD array's hold together, frame by frame."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from flimfuse.core.checks import checked_image
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import FittedMap
from flimfuse.registration.layout import FLIMERA_SHAPE, field_shape, paired_axis, pixel_places
from flimfuse.runs.loading import SpadFiles
from flimfuse.runs.raw import Raw
from flimfuse.runs.timeline import Place, places_of
from flimfuse.storage.series import numbered_files, open_images


@dataclass(frozen=True)
class FileFrames:
    """``pitch_um`` and ``pixel_um`` are what the files say of the SPAD array's pixels and the camera's."""

    places: list[Place]
    pairs: Callable[[], Iterable[tuple[np.ndarray, Cube | FittedMap]]]
    pitch_um: float | None
    pixel_um: float | None = None

    def __iter__(self) -> Iterator[Raw]:
        for (image, seen), place in zip(self.pairs(), self.places, strict=True):
            yield Raw(image[None], seen, place)


@contextmanager
def with_images(
    intensity: str, spad: str, files: SpadFiles, interval_s: float | None
) -> Iterator[FileFrames]:
    """One image goes with one cube, which for a PTU file is the sum of its frames."""
    if files.binning > 1:
        raise FlimfuseError("--binning is for a cube without an image, which guides the sharing of photons.")
    with open_images(intensity) as images:
        if len(images) == 1 and not numbered_files(spad):
            seen, image = files.cube_or_map(spad), next(images.frames())
            checked_image(image, f"image in {intensity}")
            yield FileFrames([{}], lambda: [(image, seen)], files.pixel_um(spad), images.pixel_um)
            return
        with files.stack(spad) as cubes:
            if len(images) != len(cubes):
                raise FlimfuseError(
                    f"Each frame needs an image and a cube, but {intensity} holds {len(images)} images "
                    f"and {spad} {len(cubes)} cubes. They must be (t, y, x) and (t, y, x, bin). "
                    "FILE:@0 picks one frame, and FILE:@c=0 one channel."
                )
            yield FileFrames(
                places_of(cubes.moments, images.moments, interval_s),
                lambda: zip(images.frames(), cubes.frames(), strict=True),
                cubes.pixel_um,
                images.pixel_um,
            )


@contextmanager
def cubes_alone(
    spad: str, files: SpadFiles, interval_s: float | None, layout: str | None
) -> Iterator[FileFrames]:
    """Each cube's own photon image takes the camera's place."""
    if layout == "flimera" and files.binning > 1:
        raise FlimfuseError("A FLIMera's pixels are not evenly spaced, so they cannot be binned for a run.")
    with files.stack(spad) as cubes:
        yield FileFrames(
            places_of(cubes.moments, cubes.moments, interval_s),
            lambda: ((_photon_image(cube, layout), cube) for cube in cubes.frames()),
            cubes.pixel_um,
        )


def _photon_image(cube: Cube, layout: str | None) -> np.ndarray:
    """On the square grid of pitches, and so interpolated across a FLIMera's dead strips."""
    image = cube.counts.sum(axis=-1, dtype=np.float32)
    if 1 in image.shape:
        raise FlimfuseError("A point or a line has no image to guide a run. `flimfuse fit` fits it.")
    if not layout and sorted(image.shape) == sorted(FLIMERA_SHAPE):
        raise FlimfuseError("Say whether this cube is a FLIMera's: --layout flimera or --layout square.")
    if layout != "flimera":
        return image
    shape = image.shape[0], image.shape[1]
    axis = paired_axis(shape)
    known, wanted = (
        np.unique(pixel_places(layout, shape)[..., axis]),
        np.arange(field_shape(layout, shape)[axis]),
    )
    return np.apply_along_axis(lambda line: np.interp(wanted, known, line), axis, image)
