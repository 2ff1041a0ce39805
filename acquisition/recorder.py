"""Following a plan: the shutter, the stage and the detectors, on a thread that does nothing but record."""

import itertools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from flimfuse.acquisition.burst import BurstTaker
from flimfuse.acquisition.framing import Framer
from flimfuse.acquisition.motion import Motion
from flimfuse.acquisition.readiness import assess, move_calibration
from flimfuse.acquisition.recent import RecentExposures
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.steps import Step, plan_steps, with_field_size
from flimfuse.acquisition.triggering import expected_triggering, is_running, pair_by, planned_request
from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.plan import Plan
from flimfuse.registration.layout import double_scan_shifts
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Blink, Burst, Dropped, Ended, Event, Frame, Record, Stream
from flimfuse.storage.run.space import check_reserve
from flimfuse.storage.run.writer import RunWriter

log = logging.getLogger(__name__)


class Recorder(threading.Thread):
    """Checks a plan and makes its run; ``start`` then records it.

    New frames appear in ``frames``, with their time. ``blinks`` of the shutter are for measuring latencies.
    """

    def __init__(self, rig: Rig, plan: Plan, path: Path, blinks: int = 0) -> None:
        super().__init__(name="recorder")
        settings, spad = rig.settings, rig.spad.info
        plan = with_field_size(plan, rig)
        self._rig, self._plan = rig, plan
        self._request, self._pair_by = planned_request(rig, plan), pair_by(rig)
        self._triggering = (
            expected_triggering(rig, self._request, plan.dark, blinks)
            if self._pair_by == "evidence"
            else None
        )
        if len(spad.shape) != 3 or not spad.bin_width_ns:
            raise FlimfuseError("The SPAD driver must state a (y, x, bin) shape and a bin width.")
        if spad.period_ns and not math.isclose(spad.period_ns, settings.laser.period_ns, rel_tol=0.005):
            raise FlimfuseError(
                f"The SPAD array measures a laser rate of {1000 / spad.period_ns:.4g} MHz, "
                f"but laser.rate_mhz is {settings.laser.rate_mhz:g}."
            )
        double = double_scan_shifts(settings.spad.layout, (spad.shape[0], spad.shape[1]))
        self._shifts = double if plan.double_scan else plan.shifts or ((0.0, 0.0),)
        self._steps, self.planned = plan_steps(plan, rig)
        self._motion = Motion(rig, self._shifts)
        self.recipe = settings.processing.changed(preset=plan.preset)
        self.writer = self._create(path)
        self.frames: deque[tuple[Frame, float]] = deque()
        self.stored = self.dropped = self.pauses = 0
        self.recording_s = 0.0
        self.problem: str | None = None
        self.error: str | None = None
        self.stopping, self.paused = threading.Event(), threading.Event()
        self._framer, self._framing = Framer(), threading.RLock()
        self._bursts = itertools.count()
        self.recent = RecentExposures(self.writer)
        self._taker = BurstTaker(
            rig, self.recent, self._commit, self._interrupted, self._begin_blink, self._framer.settled
        )
        self._space_checked = self._paused_s = 0.0
        self._ended = False

    @property
    def behind(self) -> bool:
        return self.is_alive() and self._taker.behind

    def pause(self) -> None:
        if not self.paused.is_set():
            self.pauses += 1
            self.paused.set()
            self.note("pause")

    def resume(self) -> None:
        if self.paused.is_set():
            self.note("resume")
            self.paused.clear()

    def note(self, what: Literal["mark", "pause", "resume"], text: str = "") -> None:
        """Record an event, from any thread."""
        time_s = self._taker.clock_s()
        with self._framing:
            if self._ended:
                raise FlimfuseError("Nothing is being recorded.")
            self._commit(Event(what=what, time_s=time_s, text=text))

    def run(self) -> None:
        self._attempt(self._follow_plan)
        self._attempt(lambda: self._rig.microscope.set_shutter(False))
        self._attempt(self._motion.rest)
        if self.dropped and not self.stored:
            self.error = self.error or f"No frame was stored. {self.problem}"
        self._attempt(lambda: self._commit(Ended(error=self.error)))

    def _create(self, path: Path) -> RunWriter:
        rig, now, stage = self._rig, self._rig.circumstances(), None
        ready = assess(rig.settings, now, rig.built_in)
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
        steady = self._plan.sequence is None and len(self._shifts) * self._plan.sum == 1
        writer = RunWriter.create(
            path,
            ready.calibrations,
            simulated=rig.simulated,
            streams=streams,
            interval_s=1 / self._request.fps if steady else None,
            settings=rig.settings.model_dump(mode="json") | {"plan": self._plan.model_dump(mode="json")},
            circumstances=now,
            stage=stage,
            withheld=ready.withheld,
        )
        if ready.registration and not ready.withheld:
            writer.begin_results(self.recipe, (ready.registration,))
        return writer

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            log.debug("Recording failed", exc_info=True)
            self.error = self.error or describe(error)

    def _follow_plan(self) -> None:
        """A step that a pause has made late puts off those after it, so that they keep their interval."""
        origin_s = 0.0
        for step in self._steps:
            origin_s = self._taker.clock_s() if step.restarts_clock else origin_s
            if not self._wait(origin_s + step.due_s):
                return
            origin_s += min(self._paused_s, self._taker.clock_s() - origin_s - step.due_s)
            self._paused_s = 0.0
            self._motion.go_to(step)
            goal = self.stored + self.dropped + (step.frames or math.inf)
            while (left := goal - self.stored - self.dropped) > 0 and self._wait(0.0):
                self._take(step, None if left == math.inf else int(left))

    def _take(self, step: Step, frames: int | None) -> None:
        """All the frames in one burst, or one frame in a burst for each shift."""
        rig, plan, shots = self._rig, self._plan, len(self._shifts)
        triggers = plan.sum if shots > 1 else frames and frames * plan.sum
        before = self.stored + self.dropped
        for shot, shift in enumerate(self._shifts):
            if shot and self.stopping.is_set():
                return
            self._motion.shift(shift)
            rig.microscope.set_shutter(not plan.dark)
            burst = Burst(
                number=next(self._bursts),
                interval_s=1 / self._request.fps,
                pair_by=self._pair_by,
                triggers=triggers,
                triggering=self._triggering
                and self._triggering.changed(running=is_running(rig, self._request)),
                sum=plan.sum,
                shot=shot,
                shots=shots,
                shift=shift,
                camera_moved=self._motion.camera_moves,
                step=step.index,
                position=step.position,
                pauses=self.pauses,
                stage_um=rig.microscope.position(),
            )
            self._taker.take(burst, replace(self._request, triggers=triggers))
        if self.stored + self.dropped == before and not self._interrupted() and frames is None:
            raise FlimfuseError("Both detectors ended their sequences without an exposure.")

    def _begin_blink(self) -> bool:
        with self._framing:
            if wanted := self._framer.wants_blink:
                self._commit(Blink(time_s=self._taker.clock_s(), open=False))
            return wanted

    def _interrupted(self) -> bool:
        """A pause never parts the shots of one frame."""
        return self.stopping.is_set() or (self.paused.is_set() and len(self._shifts) == 1)

    def _wait(self, until_s: float) -> bool:
        """Sit out a pause or an interval with the shutter closed. False if the run is stopped."""
        if self.paused.is_set() or until_s > self._taker.clock_s():
            self._rig.microscope.set_shutter(False)
        while not self.stopping.is_set() and (self.paused.is_set() or until_s > self._taker.clock_s()):
            before_s, paused = self._taker.clock_s(), self.paused.is_set()
            self.stopping.wait(0.01)
            self._paused_s += paused * (self._taker.clock_s() - before_s)
        return not self.stopping.is_set()

    def _commit(self, record: Record) -> None:
        with self._framing:
            self._ended |= isinstance(record, Ended)
            made = self._framer.feed(record)
            self.writer.commit(*((*made, record) if isinstance(record, Ended) else (record, *made)))
            for item in made:
                if isinstance(item, Dropped):
                    self.dropped += item.count
                    self.problem = item.cause
                    log.warning("Dropped %d at trigger %d: %s", item.count, item.trigger, item.cause)
                else:
                    self.stored += 1
                    self.problem = item.gaps[0] if item.gaps else self.problem
                    self.frames.append((item, time.monotonic()))
            self.recording_s = self._taker.clock_s()
        if not self.stopping.is_set() and time.monotonic() - self._space_checked > 0.1:
            self._space_checked = time.monotonic()
            self._attempt(lambda: check_reserve(self.writer.path, self._rig.settings.daemon.reserve_gb))
            if self.error:
                self.stopping.set()


def record(rig: Rig, plan: Plan, path: Path, blinks: int = 0) -> Run:
    """Record a run here and now, with no daemon and no results."""
    recorder = Recorder(rig, plan, path, blinks)
    with recorder.writer:
        recorder.start()
        try:
            while recorder.is_alive():
                time.sleep(0.01)  # a join that Ctrl-C interrupts cannot be repeated
        finally:
            recorder.stopping.set()
            recorder.join()
    if recorder.error:
        raise FlimfuseError(recorder.error)
    return open_run(path)
