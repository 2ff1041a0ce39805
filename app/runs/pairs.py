"""A camera's images and a SPAD array's cubes or map, from users' files, as a run."""

import math
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Circumstances, Registration
from flimfuse.core.job import Calibrations
from flimfuse.core.options.files import FrameTiming, PairGeometry
from flimfuse.core.progress import Progress, silent
from flimfuse.core.recipe import FILE_PRESET, Recipe
from flimfuse.core.settings import load_settings
from flimfuse.processing.pipeline import check_recipe
from flimfuse.processing.runtime.executors import Engine
from flimfuse.registration.homography import with_factor
from flimfuse.runs.importing import Import
from flimfuse.runs.loading import SpadFiles
from flimfuse.runs.placing import registration_of
from flimfuse.runs.recipes import rig_calibrations
from flimfuse.runs.sources import FileFrames, cubes_alone, with_images
from flimfuse.runs.timeline import sum_groups, summed
from flimfuse.storage.run.reader import Run


class Upsampling:
    """All that a user says about pairs of files, checked before any is read. ``changes`` are the recipe's."""

    def __init__(
        self,
        changes: dict[str, Any],
        described: dict[str, Any],
        geometry: dict[str, Any],
        timing: dict[str, Any],
        rig: Path | None = None,
    ) -> None:
        self._rig, self._timing = load_settings(rig) if rig else None, FrameTiming.checked(timing, "Options")
        self._files = SpadFiles(({"period_ns": self._rig.laser.period_ns} if self._rig else {}) | described)
        self._geometry = PairGeometry.checked(geometry, "Options")
        if self._rig and self._geometry != PairGeometry():
            raise FlimfuseError(
                "The rig file sets the registration, layout and grid. Give it, or those options."
            )
        said = described | geometry | timing | {"rig": rig}
        self._options = {name: str(value) for name, value in said.items() if value is not None}
        begun = self._rig.processing if self._rig else Recipe()
        self._recipe = begun.changed(reconstruction="sisifus", preset=FILE_PRESET).changed(**changes)
        check_recipe(self._recipe)

    def run(
        self,
        out: Path,
        intensity: str | None,
        spad: str,
        engine: Engine | None = None,
        progress: Progress = silent,
    ) -> Run:
        """The run of one pair, two series, or cubes alone. One from the same files is carried on."""
        sources = {"files": {"intensity": intensity, "lifetime_or_cube": spad}, "options": self._options}
        interval_s, size = self._timing.interval_s, self._timing.sum_frames or 1
        wanted = Import(out, self._recipe, sources, interval_s and interval_s * size)
        if (begun := wanted.begun()) is not None and begun.ended:
            return wanted.process(progress, engine)
        geometry = self._geometry
        if intensity:
            opened = with_images(intensity, spad, self._files, interval_s)
        elif self._rig or geometry.registration:
            raise FlimfuseError("A rig file or a registration needs the camera's image too.")
        else:
            opened = cubes_alone(spad, self._files, interval_s, geometry.layout)
            geometry = geometry.changed(registration="aligned", layout=geometry.layout or "square")
        with opened as files:
            groups = sum_groups(files.places, size)
            frames = islice(summed(files, groups) if size > 1 else files, len(begun or ()), None)
            return wanted.run(frames, len(groups), *self._placed(files, geometry), progress, engine)

    def _placed(self, files: FileFrames, geometry: PairGeometry) -> tuple[Registration, Calibrations]:
        """Calibrations that are named overrule the rig's."""
        first = next(iter(files))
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
            found = registration_of(files, geometry, now)
            (_, down, _), (_, across, _), (*_, scale) = found.matrix
            by_camera = files.pixel_um and files.pixel_um * math.hypot(down, across) / abs(scale)
            return with_factor(
                found, geometry.factor, geometry.pitch_um or by_camera or files.pitch_um
            ), named
        registration, known = rig_calibrations(self._rig, now)
        return registration, replace(
            known, spad=named.spad or known.spad, irf=named.irf or known.irf, files={}
        )
