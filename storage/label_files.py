"""Label images from other programs: one file of an image or a stack, or a pattern for numbered files."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.volume import Volume, volume_of
from flimfuse.storage.readers import open_volume


@contextmanager
def open_labels(source: str | Path) -> Iterator[Volume]:
    """The images as uint32, to be read one at a time inside the block. 0 is the background."""
    path = Path(source).expanduser()
    if "*" not in str(path) or path.exists():
        with _opened(path) as stack:
            yield Volume(stack.shape, np.dtype("uint32"), lambda: (_checked(image, path) for image in stack))
        return
    pattern = "*".join(map(glob.escape, str(path).split("*")))
    files = sorted(glob.glob(pattern), key=_by_number)  # noqa: PTH207
    if not files:
        raise FlimfuseError(f"No file matches {source}.")
    shape = _only_image(Path(files[0])).shape
    yield Volume((len(files), *shape), np.dtype("uint32"), lambda: (_only_image(Path(f)) for f in files))


def _by_number(name: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name))]


def _only_image(path: Path) -> np.ndarray:
    with _opened(path) as stack:
        if len(stack) > 1:
            raise FlimfuseError(f"{path} is a stack, and each of several files must hold one image.")
        return _checked(next(iter(stack)), path)


@contextmanager
def _opened(path: Path) -> Iterator[Volume]:
    if path.name.lower().endswith("_seg.npy"):
        raise FlimfuseError(
            f"{path} is Cellpose's pickle, which can run code and is never opened. "
            "Save the masks as PNG or TIFF: --save_png, or File > Save masks."
        )
    if path.suffix.lower() != ".png" or not path.is_file():
        with open_volume(path) as stack:
            yield stack
        return
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    if image is None or image.ndim != 2:
        raise FlimfuseError(f"{path} is damaged or in colour. A label image has one number in each pixel.")
    yield volume_of(image)


def _checked(image: np.ndarray, path: Path) -> np.ndarray:
    """ImageJ's binary masks, of 0 and 255, have a label for each connected part."""
    with np.errstate(invalid="ignore"):
        labels = image.astype(np.uint32)
    if not np.array_equal(labels, image):
        raise FlimfuseError(f"{path} is not a label image: its values must be whole numbers from 0.")
    if image.dtype == bool or (labels.max() == 255 and not (labels % 255).any()):
        return cv2.connectedComponents((labels > 0).view(np.uint8), connectivity=4)[1].astype(np.uint32)
    return labels
