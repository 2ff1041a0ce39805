"""A camera's images and a SPAD array's cubes or map, from users' files, as a run."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Circumstances, Registration
from flimfuse.core.job import Calibrations
from flimfuse.core.limits import MAX_FPS
from flimfuse.core.options.files import PairGeometry
from flimfuse.core.progress import Progress, silent
from flimfuse.core.recipe import FILE_PRESET, Recipe
from flimfuse.core.settings import load_settings
from flimfuse.processing.pipeline import check_recipe
from flimfuse.processing.runtime.executors import Engine
from flimfuse.registration.homography import with_factor
from flimfuse.runs.importing import Import
from flimfuse.runs.loading import SpadFiles
from flimfuse.runs.placing import registration_of
from flimfuse.runs.raw import Raw
from flimfuse.runs.recipes import rig_calibrations
from flimfuse.storage.readers import open_volume, read_image
from flimfuse.storage.run.reader import Run

Frames = Callable[[], Iterator[Raw]]
"""Each call reads them from the first."""


class Upsampling:
    """All that a user says about pairs of files, checked before any is read. ``changes`` are the recipe's."""

    def __init__(
        self,
        changes: dict[str, Any],
        described: dict[str, Any],
        geometry: dict[str, Any],
        interval_s: float | None = None,
        rig: Path | None = None,
    ) -> None:
        if interval_s is not None and not 1 / MAX_FPS <= interval_s < math.inf:
            raise FlimfuseError(f"--interval-s must be at least {1 / MAX_FPS:g} seconds, not {interval_s:g}.")
        self._rig, self._interval_s = load_settings(rig) if rig else None, interval_s
        self._files = SpadFiles(({"period_ns": self._rig.laser.period_ns} if self._rig else {}) | described)
        self._geometry = PairGeometry.checked(geometry, "Options")
        if self._rig and self._geometry != PairGeometry():
            raise FlimfuseError(
                "The rig file sets the registration, layout and grid. Give it, or those options."
            )
        said = described | geometry | {"interval_s": interval_s, "rig": rig}
        self._options = {name: str(value) for name, value in said.items() if value is not None}
        begun = self._rig.processing if self._rig else Recipe()
        self._recipe = begun.changed(reconstruction="sisifus", preset=FILE_PRESET).changed(**changes)
        check_recipe(self._recipe)

    def run(
        self, out: Path, intensity: str, spad: str, engine: Engine | None = None, progress: Progress = silent
    ) -> Run:
        """The run of one pair or, with an interval, of two stacks. One from the same files is carried on."""
        sources = {"files": {"intensity": intensity, "lifetime_or_cube": spad}, "options": self._options}
        wanted = Import(out, self._recipe, sources, self._interval_s)
        if (begun := wanted.begun()) is not None and begun.ended:
            return wanted.process(progress, engine)
        with self._opened(intensity, spad) as (count, frames):
            rest = islice(frames(), len(begun or ()), None)
            return wanted.run(rest, count, *self._placed(frames), progress, engine)

    @contextmanager
    def _opened(self, intensity: str, spad: str) -> Iterator[tuple[int, Frames]]:
        if (interval_s := self._interval_s) is None:
            only = Raw(spad=self._files.cube_or_map(spad), camera=read_image(intensity)[None])
            yield 1, lambda: iter([only])
            return
        with open_volume(intensity) as images, self._files.stack(spad) as (count, cubes):
            if len(images) != count:
                raise FlimfuseError(
                    f"Each frame needs an image and a cube, but {intensity} holds {len(images)} images "
                    f"and {spad} {count} cubes. They must be (t, y, x) and (t, y, x, bin)."
                )

            def frames() -> Iterator[Raw]:
                for t, (image, cube) in enumerate(zip(images, cubes(), strict=True)):
                    yield Raw(image[None], cube, {"time_s": t * interval_s})

            yield count, frames

    def _placed(self, frames: Frames) -> tuple[Registration, Calibrations]:
        """Calibrations that are named overrule the rig's."""
        first = next(frames())
        assert first.camera is not None and first.spad
        named, stream = self._files.calibrations(first.spad), first.streams().get("spad")
        now = Circumstances(
            camera_shape=first.camera.shape[1:],
            spad_shape=first.spad_shape,
            bin_width_ns=stream and stream.bin_width_ns,
            period_ns=stream and stream.period_ns,
            calibrated=True,
        )
        if not self._rig:
            found = registration_of(frames(), self._geometry, now)
            return with_factor(found, self._geometry.factor, self._geometry.pitch_um), named
        registration, known = rig_calibrations(self._rig, now)
        return registration, replace(
            known, spad=named.spad or known.spad, irf=named.irf or known.irf, files={}
        )
