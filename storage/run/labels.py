"""Cells as OME-Zarr labels of a set's intensity image, with which they move when it becomes an earlier one.

They are no part of the journal and need no lock: each lot goes into a folder of its own, which is named only
once it is whole. A run that cannot take them is left as it was.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

import numpy as np

from flimfuse.storage.disk import make_folder, rename
from flimfuse.storage.run.arrays import Array
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.metadata import group, image_nodes, write_nodes
from flimfuse.storage.run.records import ResultSet

_IMAGE, _DRAFT = "intensity", ".partial"


class LabelWriter:
    """Frames can be written from several threads. After the first refusal, ``problem`` has its cause."""

    def __init__(self, run: RunFolder, results: ResultSet) -> None:
        self.problem: str | None = None
        self._folder = run.places.of(results, _IMAGE) / "labels"
        self._draft, self._frames = self._folder / f"{os.urandom(4).hex()}{_DRAFT}", run.lengths["frames"]
        self._levels: list[Array] = []
        with self._noting():
            if run.packed:
                raise OSError(errno.EROFS, "the run is packed")
            (self._image,) = next(image_nodes(run, _IMAGE, results))[1]["attributes"]["ome"]["multiscales"]
            for level in range(len(self._image["datasets"])):
                shape = tuple(-(-length // 2**level) for length in results.shape)
                self._levels.append(Array.series(self._draft / str(level), shape, "uint32"))
            for folder in (self._folder, self._draft, *(array.path for array in self._levels)):
                make_folder(folder)

    def write(self, frame: int, labels: np.ndarray) -> None:
        with self._noting():
            for level, array in enumerate(() if self.problem else self._levels):
                array.write(frame, labels[:: 2**level, :: 2**level])

    def finish(self) -> Path | None:
        """Give them the first free name of cells, cells-2 and so on. None if they could not be stored."""
        with self._noting():
            if not self.problem:
                names = chain(["cells"], (f"cells-{number}" for number in count(2)))
                place = next(self._folder / name for name in names if not (self._folder / name).exists())
                self._describe(place.name)
                rename(self._draft, place)
                kept = [path.parent for path in self._folder.glob("*/zarr.json")]
                listed = sorted(path.name for path in kept if path.suffix != _DRAFT)
                write_nodes(iter([(self._folder, group(ome={"version": "0.5", "labels": listed}))]))
                return place
        return None

    def close(self) -> None:
        """Remove what was not finished."""
        shutil.rmtree(str(self._draft), ignore_errors=True)

    def _describe(self, name: str) -> None:
        image = {"name": name, "axes": self._image["axes"], "datasets": self._image["datasets"]}
        about = {"version": "0.5", "multiscales": [image], "image-label": {"source": {"image": "../../"}}}
        arrays = ((array.path, array.metadata(self._frames, "tyx")) for array in self._levels)
        write_nodes(chain(arrays, [(self._draft, group(ome=about))]))

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.problem = self.problem or f"Cannot write to {self._folder}: {error.strerror or error}."
