"""The calibration steps of a rig: measure, keep the result, and show it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from flimfuse.acquisition.readiness import assess, optical_conditions
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.plotting.calibration import (
    camera_figure,
    maps_figure,
    move_figure,
    registration_figure,
    spad_figure,
)
from flimfuse.plotting.figures import save_figure
from flimfuse.processing.calibration import calibrate_camera, calibrate_spad
from flimfuse.processing.calibration.report import camera_summary, spad_summary
from flimfuse.processing.calibration.spad import shows_pulse
from flimfuse.processing.pipeline import fit_cube
from flimfuse.registration.automatic import find_registration
from flimfuse.registration.camera_region import region_advice
from flimfuse.registration.homography import from_points
from flimfuse.registration.picked import confirmed
from flimfuse.rig.latency import latency_summary, measure_latencies, no_latency_reason
from flimfuse.rig.measurements import Bench, Taken
from flimfuse.storage.calibration_folder import Calibration, keep_calibration
from flimfuse.storage.formats.flimera_files import kept_bins
from flimfuse.storage.formats.text_files import read_point_pairs
from flimfuse.storage.readers import read_cube

DYE_TOLERANCE = 0.03
_MOVE_PAIRS = 2


class Guide:
    """Each step adds up ``pairs`` exposures, and reports through ``say``."""

    def __init__(self, bench: Bench, pairs: int, say: Callable[[str], None]) -> None:
        self._bench, self._pairs, self._say = bench, pairs, say
        self._settings, self._now = bench.rig.settings, bench.rig.circumstances()

    def switch(self, name: str) -> None:
        """To the channel that the next steps are for."""
        self._bench.switch(self._bench.rig.channel(name))
        self._now = self._bench.rig.circumstances()
        self._say(f"Channel: {name}")

    def every_step(self, lifetime_ns: float | None, channel: str | None) -> None:
        """In this ``channel``, or in each of the rig file's that has lifetimes, or else in the present one.

        ``lifetime_ns`` is that of the first one's dye, since another colour needs another dye.
        """
        listed = [name for name, each in self._settings.channels.items() if not each.camera_only]
        first, *others = [channel] if channel else listed or [""]
        if first:
            self.switch(first)
        self.latency()
        self._own_steps(lifetime_ns)
        self.moves()
        for name in others:
            self.switch(name)
            self._own_steps(None)

    def _own_steps(self, lifetime_ns: float | None) -> None:
        self.timing(lifetime_ns)
        self.check(lifetime_ns)
        self.registration()

    def _dye_ns(self, given: float | None) -> float | None:
        """The dye's known lifetime in the present channel, which must be one that has lifetimes."""
        channel = self._now.channel_at(0)
        if channel and channel.camera_only:
            raise FlimfuseError(f"{channel.name} is a camera-only channel. Name another with --channel.")
        return given or (
            self._settings.of_channel(channel.group, channel.name).dye_lifetime_ns if channel else None
        )

    def latency(self) -> None:
        """How late each detector reports, which lets runs be paired by their times."""
        rig = self._bench.rig
        if reason := no_latency_reason(rig):
            self._say(f"Latency: not measured. {reason}")
            return
        self._bench.place("dye")
        found = measure_latencies(rig, self._bench.new_path("latency.ome.zarr"))
        path = keep_calibration(self._settings.calibration_folder, "latency", found)
        self._say(f"Latency: {latency_summary(found)}\n  Kept as {path}")

    def dark(self) -> Taken:
        """Look at both detectors with no light."""
        dark = self._bench.take("dark", self._pairs)
        rate_hz = dark.photons / (dark.cube.exposure_ms / 1000)
        maps = {"Camera offset (ADU)": dark.picture, "SPAD dark rate (log10 Hz)": np.log10(rate_hz + 1)}
        summary = f"camera offset {np.median(dark.picture):.0f} ADU, SPAD median {np.median(rate_hz):.0f} Hz"
        self._show("dark", maps_figure(maps), summary)
        if shows_pulse(dark.cube):
            raise FlimfuseError("Laser light reaches the SPAD array in the dark. Check the shutter.")
        return dark

    def timing(self, lifetime_ns: float | None) -> None:
        """The SPAD array's clocks and response, and the camera's offset and gain, from a uniform dye."""
        lifetime_ns, dark = self._dye_ns(lifetime_ns), self.dark()
        dye = self._bench.take("dye", self._pairs)
        if not dye.cube.gate_ns:
            self.timing_from(dye.cube, dark.cube, lifetime_ns)
        camera = calibrate_camera(dark.frames, dye.frames, conditions=self._now.camera)
        self._keep("camera", camera, camera_figure(camera), camera_summary(camera))

    def timing_from(self, dye: Cube, dark: Cube | None, lifetime_ns: float | None) -> None:
        found = calibrate_spad(dye, dark, lifetime_ns=self._dye_ns(lifetime_ns), conditions=self._now.timing)
        found.check(self._now.spad_shape, self._now.bin_width_ns or 0.0, self._settings.laser.period_ns)
        self._keep("timing", found, spad_figure(found), spad_summary(found))

    def check(self, lifetime_ns: float | None) -> None:
        """Fit a fresh exposure of a dye as a run would.

        Raises if it is uneven, or is not what it should be.
        """
        lifetime_ns = self._dye_ns(lifetime_ns)
        ready = assess(self._settings, self._now, self._bench.rig.built_in)
        if "timing" in ready.problems:
            raise FlimfuseError(ready.problems["timing"])
        fit = fit_cube(
            self._bench.take("dye", self._pairs).cube, ready.calibrations, self._settings.processing
        )
        if np.isfinite(fit.lifetime).mean() < 0.25:
            raise FlimfuseError("Most pixels show no decay. Check the laser, its sync and the dye.")
        median = float(np.nanmedian(fit.lifetime))
        spread, noise = 1.4826 * np.nanmedian(np.abs(fit.lifetime - median)), np.nanmedian(fit.lifetime_std)
        summary = (
            f"the dye measures {median:.3f} ns, with {spread / noise:.2f} times the spread of shot noise"
        )
        self._show("check", maps_figure({"Lifetime (ns)": fit.lifetime, "Photons": fit.photons}), summary)
        if lifetime_ns and abs(median / lifetime_ns - 1) > DYE_TOLERANCE:
            raise FlimfuseError(
                f"The dye should measure {lifetime_ns:g} ns. Check it and laser.rate_mhz, "
                "then calibrate the timing."
            )
        if spread > np.hypot(1.5 * noise, DYE_TOLERANCE * median):
            raise FlimfuseError("The dye's lifetime differs between pixels: run `flimfuse calibrate timing`.")

    def registration(self, points: Path | None = None, files: tuple[np.ndarray, Cube] | None = None) -> None:
        """From point pairs or automatically, on the live rig or on saved files."""
        if files:
            picture, photons = files[0], files[1].counts.sum(axis=-1, dtype=np.float32)
        else:
            target = self._bench.take("target", min(self._pairs, 5))
            picture, photons = target.picture, target.photons
        if (picture.shape, photons.shape) != (self._now.camera_shape, self._now.spad_shape[:2]):
            raise FlimfuseError(
                "The files do not have the shapes of this rig's detectors as they are now set."
            )
        layout = self._settings.spad.layout
        if points:
            found = confirmed(from_points(*read_point_pairs(points), layout, photons.shape), picture, photons)
        else:
            found = find_registration(picture, photons, layout)
        found = found.changed(conditions=optical_conditions(self._now))
        summary = f"residual {found.residual_pitch:.3f} pitch rms"
        self._keep("registration", found, registration_figure(picture, photons, found), summary)
        if advice := region_advice(found):
            self._say(f"  {advice}")

    def moves(self) -> None:
        """Of the stage and the shifter, where the rig has them."""
        present = {
            "stage": self._bench.rig.microscope.core.getXYStageDevice(),
            "shifter": self._settings.scan.device,
        }
        if not any(present.values()):
            self._say("Move: the rig has no XY stage and no shifter, so it cannot take double scans.")
        for mover in filter(present.get, present):
            found, moves, shifts = self._bench.measure_moves(mover, _MOVE_PAIRS)
            self._keep(mover, found, move_figure(found, moves, shifts), f"{found.pitch_um:.4g} um to a pitch")

    def read_cube(self, source: str) -> Cube:
        """A saved cube of this rig, cut to the bins that its driver keeps."""
        info = self._bench.rig.spad.info
        cube = read_cube(source, self._settings.laser.period_ns, info.bin_width_ns)
        first_code, first_bin = (
            round(start_ns / cube.bin_width_ns) for start_ns in (cube.start_ns, info.start_ns)
        )
        counts = kept_bins(cube.counts, first_code, first_bin, info.shape[2])
        if counts.shape[2] != info.shape[2]:
            raise FlimfuseError(
                f"{source} does not hold the {info.shape[2]} bins that this rig's driver keeps."
            )
        return replace(cube, counts=counts)

    def _keep(self, step: str, calibration: Calibration, figure: Figure, summary: str) -> None:
        path = keep_calibration(self._settings.calibration_folder, step, calibration, self._now.channel_at(0))
        self._show(step, figure, f"{summary}\n  Kept as {path}")

    def _show(self, step: str, figure: Figure, summary: str) -> None:
        save_figure(figure, path := self._bench.new_path(f"{step}.png"))
        self._say(f"{step.capitalize()}: {summary}\n  Picture: {path}")
