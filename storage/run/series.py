"""An OME-Zarr image that grows by one time point, and one file, at a time."""

import threading
from pathlib import Path
from typing import Any, Self

import numpy as np

from flimfuse.storage.run.records import Stream
from flimfuse.storage.run.zarr_io import create_array, open_array, write_group


class Series:
    """Time points are (y, x) or (y, x, bin) in memory, and (t, y, x) or (t, h, y, x) to other programs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._store = open_array(path / "0")
        self._growing = threading.Lock()

    @classmethod
    def create(
        cls,
        path: Path,
        stream: Stream,
        interval_s: float | None,
        pixel_um: float | None = None,
        caveat: str | None = None,
    ) -> Self:
        """Make an empty image. Its group is written last, so a group that exists is complete."""
        axes: list[tuple[dict[str, Any], float]] = [_axis("t", "time", "second", interval_s)]
        if len(stream.shape) == 3:
            axes.append(
                _axis("h", "microtime" if stream.bin_width_ns else "value", "nanosecond", stream.bin_width_ns)
            )
        axes += [_axis(name, "space", "micrometer", pixel_um) for name in "yx"]
        shape = (*stream.shape[2:], *stream.shape[:2])
        create_array(path / "0", (0, *shape), (1, *shape), stream.dtype, [axis["name"] for axis, _ in axes])
        level = {
            "path": "0",
            "coordinateTransformations": [{"type": "scale", "scale": [step for _, step in axes]}],
        }
        image = {"name": path.name, "axes": [axis for axis, _ in axes], "datasets": [level]}
        write_group(
            path, {"ome": {"version": "0.5", "multiscales": [image]}} | ({"caveat": caveat} if caveat else {})
        )
        return cls(path)

    @property
    def dtype(self) -> np.dtype:
        return self._store.dtype.numpy_dtype

    def make_room(self, index: int) -> None:
        """Lengthen the array to hold a time point, from any thread."""
        with self._growing:
            if index >= self._store.shape[0]:
                self.resize(max(64, 2 * index))  # doubling keeps the cost per frame flat

    def read(self, index: int) -> np.ndarray:
        if index >= self._store.shape[0]:
            self._store = open_array(self.path / "0")
        point = self._store[index]
        return (point.transpose([1, 2, 0]) if point.ndim == 3 else point).read().result()

    def resize(self, length: int) -> None:
        bounds = [length, *self._store.shape[1:]]
        self._store = self._store.resize(exclusive_max=bounds, resize_metadata_only=True).result()


def _axis(name: str, kind: str, unit: str, step: float | None) -> tuple[dict[str, Any], float]:
    """An axis and its step. One whose step is unknown claims no unit."""
    return {"name": name, "type": kind} | ({"unit": unit} if step else {}), step or 1.0
