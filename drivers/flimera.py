"""A HORIBA FLIMera, by following the folder that EzTime saves into. It has not been tried on hardware."""

import math
import re
import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pydantic import Field

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.settings import Positive, RigPath, RigSettings
from flimfuse.drivers.protocol import DetectorInfo, Reading, Request
from flimfuse.storage.formats.flimera_files import SENSOR_SHAPE, kept_bins
from flimfuse.storage.readers import read_cube

_NUMBERED = re.compile(r"(.*?)(\d+)\.(h5|hdf5|ds3d)", re.IGNORECASE)
_LOOK_EVERY_S = 0.02


class FlimeraOptions(Model):
    folder: RigPath
    bin_width_ns: Positive
    bins: int = Field(ge=4, le=4096)
    first_bin: int = Field(0, ge=0, lt=4096)
    first_number: int = Field(1, ge=0)
    latency_s: Positive = 30.0
    settle_s: Positive = 0.3


class FlimeraFolder:
    """EzTime must save one file for each trigger, with a running number at the end of its name.

    A file's number gives its trigger. When it was saved tells only by when that had fired. A file is
    read once it has stopped changing and opens as whole HDF5. It is lost if it is still missing ``latency_s``
    after a later one appeared, or stays unreadable for as long.
    """

    def __init__(self, settings: RigSettings) -> None:
        self._options = options = FlimeraOptions.checked(
            settings.spad.options, "spad.options", settings.folder
        )
        self._period_ns = settings.laser.period_ns
        if not options.folder.is_dir():
            raise FlimfuseError(f"spad.options.folder names {options.folder}, which is not a folder.")
        self._info = DetectorInfo(
            (*SENSOR_SHAPE, options.bins),
            "uint32",
            counted=True,
            latency_s=2 * options.latency_s,  # a late file may then wait as long for a lost one before it
            bin_width_ns=options.bin_width_ns,
            start_ns=options.first_bin * options.bin_width_ns,
            late_s=options.latency_s,
            timed=False,
        )
        self._request = Request(0, 1.0, 1.0)
        self._known: set[str] = set()
        self._highest: dict[str, int] = {}
        self._arrived: dict[int, tuple[Path, float]] = {}
        self._changed: dict[int, tuple[tuple[int, int], float]] = {}
        self._next, self._limit, self._started, self._stopped_at = 0, 0.0, 0.0, math.inf
        self._started_on = 0.0  # by the calendar, as files are dated

    @property
    def info(self) -> DetectorInfo:
        folder = self._options.folder
        is_series = len(list(islice(folder.glob("*[0-9].*"), 2))) == 2
        went_on = bool(self._arrived) or any(map(_NUMBERED.fullmatch, self._names() - self._known))
        idle_s = time.time() - folder.stat().st_mtime if is_series else math.inf
        return replace(self._info, idle_s=idle_s, went_on=went_on)

    @property
    def finished(self) -> bool:
        return self._next >= self._limit

    def start(self, request: Request) -> None:
        self._known, self._highest = self._names(), {}
        for match in filter(None, map(_NUMBERED.fullmatch, self._known)):
            self._highest[match[1]] = max(self._highest.get(match[1], 0), int(match[2]))
        self._arrived, self._changed = {}, {}
        self._request, self._next, self._limit = request, 0, request.triggers or math.inf
        self._started, self._stopped_at = time.perf_counter(), math.inf
        self._started_on = time.time()

    def read(self, timeout_s: float) -> Reading | None:
        deadline = time.perf_counter() + timeout_s
        while not self.finished:
            if self._next not in self._arrived:
                self._look()
            if self._next in self._arrived and (reading := self._try(self._next)):
                return reading
            if time.perf_counter() - self._awaited_since() > self._options.latency_s:
                self._pass()
            elif time.perf_counter() > deadline:
                break
            else:
                time.sleep(_LOOK_EVERY_S)
        return None

    def stop(self) -> None:
        if not self.finished:
            self._stopped_at = min(self._stopped_at, time.perf_counter())
            self._limit = min(self._limit, int((self._stopped_at - self._started) * self._request.fps) + 1)

    def close(self) -> None:
        self._limit = 0

    def _awaited_since(self) -> float:
        """Since when the next file has been known to be due, or has lain unreadable."""
        if self._next in self._arrived:
            return self._changed[self._next][1] if self._next in self._changed else time.perf_counter()
        return min((seen for _, seen in self._arrived.values()), default=self._stopped_at)

    def _names(self) -> set[str]:
        return {path.name for path in self._options.folder.iterdir()}

    def _look(self) -> None:
        for name in self._names() - self._known:
            self._known.add(name)
            if match := _NUMBERED.fullmatch(name):
                counter = int(match[2]) - self._highest.get(match[1], self._options.first_number - 1) - 1
                if counter in self._arrived or counter < 0:
                    raise FlimfuseError(
                        f"The number of {name} is out of turn. Save one numbered series at a time."
                    )
                if counter >= self._next:
                    self._arrived[counter] = self._options.folder / name, time.perf_counter()

    def _pass(self) -> None:
        self._arrived.pop(self._next, None)
        self._changed.pop(self._next, None)
        self._next += 1

    def _try(self, counter: int) -> Reading | None:
        path, options = self._arrived[counter][0], self._options
        try:
            if not self._settled(counter):
                return None
            cube = read_cube(path, self._period_ns)
        except (FlimfuseError, OSError):  # still held by EzTime, or not yet whole
            return None
        if not math.isclose(cube.bin_width_ns, options.bin_width_ns, rel_tol=0.002):
            raise FlimfuseError(
                f"{path} has bins of {cube.bin_width_ns:.5g} ns, "
                f"but spad.options.bin_width_ns is {options.bin_width_ns:g}."
            )
        counts = cube.counts if cube.counts.shape[:2] == SENSOR_SHAPE else cube.counts.swapaxes(0, 1)
        first_code = round(cube.start_ns / cube.bin_width_ns)
        counts = kept_bins(counts, first_code, options.first_bin, options.bins)
        if counts.shape != self._info.shape:
            raise FlimfuseError(
                f"{path} is {shape_text(cube.counts.shape)}, from bin {first_code}: "
                "check spad.options.bins and first_bin."
            )
        saved_s = min(
            self._changed[counter][0][1] / 1e9 - self._started_on, time.perf_counter() - self._started
        )
        self._pass()
        exposure_ms = None if math.isnan(cube.exposure_ms) else cube.exposure_ms
        latest_s = saved_s - (exposure_ms or self._request.exposure_ms) / 1000
        return Reading(counts, counter / self._request.fps, counter, exposure_ms, cube.readouts, latest_s)

    def _settled(self, counter: int) -> bool:
        """Watches the files that come next as well, so that their waits overlap."""
        now = time.perf_counter()
        for waiting in range(counter, counter + 64):
            if waiting in self._arrived:
                state = 0, 0
                with suppress(OSError):  # renamed or deleted, and so lost in the end
                    stat = self._arrived[waiting][0].stat()
                    state = stat.st_size, stat.st_mtime_ns
                if waiting not in self._changed or self._changed[waiting][0] != state:
                    self._changed[waiting] = state, now
        return now - self._changed[counter][1] >= self._options.settle_s
