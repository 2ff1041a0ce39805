"""The one loader of what a SPAD array measured, and of the calibrations that are named with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.checks import checked_mask, shape_text
from flimfuse.core.cube import Cube
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import Calibrations, FittedMap
from flimfuse.core.lifetime_maps import lifetimes_ns
from flimfuse.core.options.files import CubeTiming, SpadDescription
from flimfuse.processing.calibration.reference_dye import irf_from_dye
from flimfuse.storage import readers
from flimfuse.storage.formats.text_files import read_irf
from flimfuse.storage.series import Series, open_cubes


class SpadFiles:
    """Files that one ``SpadDescription`` fits. What it leaves out, each file may say for itself."""

    def __init__(self, description: dict[str, Any]) -> None:
        self._said = SpadDescription.checked(description, "Options")
        self._timing = self._said.model_dump(include=set(CubeTiming.model_fields))
        self.binning = self._said.binning
        if self.binning > 1 and self._said.calibration:
            raise FlimfuseError("A calibration is of single pixels, so it cannot go with --binning.")

    def cube(self, source: str) -> Cube:
        return readers.read_cube(source, **self._timing).binned(self.binning)

    def masked(self, source: str, mask: str) -> tuple[Cube, np.ndarray]:
        """A cube and its mask. Binned, a block has only the photons inside the mask."""
        cube = readers.read_cube(source, **self._timing)
        inside = checked_mask(readers.read_image(mask), cube.counts.shape[:2])[..., None]
        blocks = replace(cube, counts=inside).binned(self.binning).counts[..., 0]
        return replace(cube, counts=cube.counts * inside).binned(self.binning), blocks

    @contextmanager
    def stack(self, source: str) -> Iterator[Series[Cube]]:
        with open_cubes(source, **self._timing) as cubes:
            pixel_um = cubes.pixel_um and cubes.pixel_um * self.binning
            yield Series(
                cubes.moments, lambda: (cube.binned(self.binning) for cube in cubes.frames()), pixel_um
            )

    def cube_or_map(self, source: str) -> Cube | FittedMap:
        """Whichever the file holds."""
        spad, named = readers.read_image_or_cube(source, **self._timing), self._said.lifetime_std
        if isinstance(spad, Cube):
            return spad.binned(self.binning)
        errors = readers.read_image(named) if named else np.full(spad.shape, np.nan)
        if errors.shape != spad.shape:
            raise FlimfuseError(
                f"The errors are {shape_text(errors.shape)}, but the lifetimes are {shape_text(spad.shape)}."
            )
        lifetimes_ns(spad)  # picoseconds are refused before a run is made
        return FittedMap(spad, errors)

    def pixel_um(self, source: str) -> float | None:
        with readers.open_dataset(source, {2, 3}, "cube") as (dataset, _):
            return dataset.pixel_um

    def calibrations(self, spad: Cube | FittedMap) -> Calibrations:
        """The calibration and the response that are named, which must suit what was loaded."""
        said = self._said
        if not isinstance(spad, Cube):
            if said.calibration or said.irf or said.gate_ns or said.dye_lifetime_ns or self.binning > 1:
                raise FlimfuseError(
                    "An IRF, binning, a calibration or a gate width applies to a cube of photon counts, "
                    "not to a lifetime map."
                )
            return Calibrations()
        if said.lifetime_std:
            raise FlimfuseError("--lifetime-std goes with a lifetime map. A cube's errors come from its fit.")
        bins = spad.bin_width_ns, said.irf_bin_width_ns, spad.counts.shape[-1]
        irf = Response(*read_irf(said.irf, *bins)) if said.irf else None
        if said.dye_lifetime_ns:
            if irf is None:
                raise FlimfuseError("--dye-lifetime-ns needs the dye's decay, as --irf.")
            timing = {"bin_width_ns": irf.step_ns, "period_ns": spad.period_ns}
            irf = Response(irf_from_dye(irf.weights, said.dye_lifetime_ns, **timing), irf.step_ns)
        return Calibrations(
            spad=SpadCalibration.load(said.calibration) if said.calibration else None, irf=irf
        )
