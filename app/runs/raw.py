"""A frame from users' files, in the terms of a run's writer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flimfuse.core.cube import Cube
from flimfuse.core.job import FittedMap
from flimfuse.storage.run.records import Stream


@dataclass(frozen=True, eq=False)
class Raw:
    """A frame's input: the camera's (exposure, y, x), what the SPAD array saw, or both.

    ``place`` has further fields of its ``Frame``, such as ``time_s``.
    """

    camera: np.ndarray | None = None
    spad: Cube | FittedMap | None = None
    place: dict[str, Any] = field(default_factory=dict)

    @property
    def spad_shape(self) -> tuple[int, ...]:
        assert self.spad
        return self.spad.counts.shape if isinstance(self.spad, Cube) else self.spad.lifetime.shape

    def exposures(self) -> dict[str, list[np.ndarray]]:
        arrays = {}
        if self.camera is not None:
            whole = self.camera.dtype in (np.uint8, np.uint16)
            arrays["camera"] = list(self.camera if whole else self.camera.astype(np.float32, copy=False))
        if isinstance(self.spad, Cube):
            return arrays | {"spad": [self.spad.counts]}
        return arrays | ({"samples": [self.spad.to_planes()]} if self.spad else {})

    def streams(self) -> dict[str, Stream]:
        streams = {}
        for name, (array, *_) in self.exposures().items():
            timing = ("bin_width_ns", "period_ns", "start_ns", "gate_ns") if name == "spad" else ()
            known = {key: getattr(self.spad, key) for key in timing}
            streams[name] = Stream(shape=array.shape, dtype=array.dtype.name, **known)
        return streams

    def shot(self) -> dict[str, Any]:
        if not isinstance(cube := self.spad, Cube):
            return {}
        exposure_ms = None if np.isnan(cube.exposure_ms) else cube.exposure_ms
        return {"exposure_ms": exposure_ms, "readouts": cube.readouts}
