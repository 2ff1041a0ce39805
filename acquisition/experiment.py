"""A plan made definite for a rig. Whatever the rig could not follow is refused before a run is made."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from flimfuse.acquisition.channels import plan_channels
from flimfuse.acquisition.controls import marked_positions
from flimfuse.acquisition.focusing import Focuser
from flimfuse.acquisition.motion import Motion
from flimfuse.acquisition.readiness import assess, move_calibration
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.steps import plan_steps, sequence_of, with_field_size
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.plan import Plan
from flimfuse.registration.layout import double_scan_shifts
from flimfuse.storage.run.records import Stream
from flimfuse.storage.run.space import check_reserve
from flimfuse.storage.run.writer import RunWriter


class Experiment:
    """Its ``plan`` has the channels, the marked positions and a tile's size written into the sequence."""

    def __init__(self, rig: Rig, plan: Plan) -> None:
        settings, spad = rig.settings, rig.spad.info
        if len(spad.shape) != 3 or not spad.bin_width_ns:
            raise FlimfuseError("The SPAD driver must state a (y, x, bin) shape and a bin width.")
        if spad.period_ns and not math.isclose(spad.period_ns, settings.laser.period_ns, rel_tol=0.005):
            raise FlimfuseError(
                f"The SPAD array measures a laser rate of {1000 / spad.period_ns:.4g} MHz, "
                f"but laser.rate_mhz is {settings.laser.rate_mhz:g}."
            )
        self._rig = rig
        self.plan = plan = with_field_size(_written_out(plan, rig), rig)
        sequence = sequence_of(plan)
        self.channels = plan_channels(plan, () if sequence is None else sequence.channels, rig)
        known = [each.channel for each in self.channels if each.channel]
        self._now = rig.circumstances().changed(channels=known)
        self._ready = assess(settings, self._now, rig.built_in)
        focus_plan = None if sequence is None else sequence.autofocus_plan
        self.focuser = Focuser(rig, plan.autofocus, focus_plan, self._ready.registration)
        double = double_scan_shifts(settings.spad.layout, (spad.shape[0], spad.shape[1]))
        self.shifts = double if plan.double_scan else plan.shifts or ((0.0, 0.0),)
        self.steps, self.frames = plan_steps(plan, rig)
        self.motion = Motion(rig, self.shifts)
        self.recipe = settings.processing.changed(preset=plan.preset)

    @property
    def caveat(self) -> str | None:
        """What whoever asked for the run may not have meant."""
        first = self.channels[0]
        if first.channel and first.camera_only and not first.name:
            return f"The rig is in {first.channel.name}, a camera-only channel, so this run has no lifetimes."
        return None

    def create_run(self, path: Path) -> RunWriter:
        rig, now, ready, stage = self._rig, self._now, self._ready, None
        with suppress(FlimfuseError):  # only stitching needs it
            stage = move_calibration(rig.settings, now, rig.built_in, "stage")
        check_reserve(path, rig.settings.daemon.reserve_gb)
        camera, spad = rig.camera.info, rig.spad.info
        timing = {
            "bin_width_ns": spad.bin_width_ns,
            "period_ns": rig.settings.laser.period_ns,
            "start_ns": spad.start_ns,
            "gate_ns": spad.gate_ns,
        }
        streams = {
            "camera": Stream.checked({"shape": camera.shape, "dtype": camera.dtype}, "The camera"),
            "spad": Stream.checked({"shape": spad.shape, "dtype": spad.dtype, **timing}, "The SPAD driver"),
        }
        steady = self.plan.sequence is None and len(self.shifts) * self.plan.sum == 1
        writer = RunWriter.create(
            path,
            ready.calibrations,
            simulated=rig.simulated,
            streams=streams,
            interval_s=1 / self.channels[0].request.fps if steady else None,
            settings=rig.settings.model_dump(mode="json") | {"plan": self.plan.model_dump(mode="json")},
            circumstances=now,
            stage=stage,
            withheld=ready.withheld,
        )
        if not ready.withheld:
            writer.begin_results(self.recipe, ready.registrations)
        return writer


def _written_out(plan: Plan, rig: Rig) -> Plan:
    parts: dict[str, Any] = {"channels": list(plan.channels)} if plan.channels else {}
    if plan.marked:
        parts["stage_positions"] = [each.model_dump(exclude_none=True) for each in marked_positions(rig)]
        if not parts["stage_positions"]:
            raise FlimfuseError("No position is marked. Mark some with `flimfuse positions --mark NAME`.")
    sequence = plan.sequence or {}
    if twice := [name for name in parts if sequence.get(name)]:
        raise FlimfuseError(f"The plan gives {twice[0]} twice: in its sequence, and beside it.")
    return plan.changed(sequence=sequence | parts, channels=(), marked=False) if parts else plan
