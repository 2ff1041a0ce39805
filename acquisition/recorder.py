"""Following a plan: the shutter, the stage and the detectors, on a thread that does nothing but record."""

import itertools
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flimfuse.acquisition.burst import BurstTaker
from flimfuse.acquisition.channels import PlannedChannel
from flimfuse.acquisition.experiment import Experiment
from flimfuse.acquisition.framing import Framer
from flimfuse.acquisition.recent import RecentExposures
from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.steps import Step
from flimfuse.acquisition.triggering import expected_triggering, is_running, pair_by
from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.plan import Plan
from flimfuse.drivers.autofocus import FocusLost
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Blink, Burst, Dropped, Ended, Event, EventKind, Frame, Record
from flimfuse.storage.run.space import check_reserve

log = logging.getLogger(__name__)


class Recorder(threading.Thread):
    """Checks a plan and makes its run; ``start`` then records it.

    New frames appear in ``frames``, with their time. ``blinks`` of the shutter are for measuring latencies.
    """

    def __init__(self, rig: Rig, plan: Plan, path: Path, blinks: int = 0) -> None:
        super().__init__(name="recorder")
        self._experiment = experiment = Experiment(rig, plan)
        self._rig, self._plan, self._motion, self._blinks = rig, experiment.plan, experiment.motion, blinks
        self._channel: PlannedChannel | None = None
        self.planned, self.recipe = experiment.frames, experiment.recipe
        self.writer = experiment.create_run(path)
        self.frames: deque[tuple[Frame, float]] = deque()
        self.on_frame: Callable[[], None] = lambda: None
        self.stored = self.dropped = self.pauses = 0
        self.recording_s = 0.0
        self.problem = experiment.caveat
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

    def note(self, what: EventKind, text: str = "") -> None:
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

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            log.debug("Recording failed", exc_info=True)
            self.error = self.error or describe(error)

    def _follow_plan(self) -> None:
        """A step that a pause has made late puts off those after it, so that they keep their interval."""
        origin_s = 0.0
        with self._experiment.focuser.in_charge(), self._rig.presets.restored():
            for step in self._experiment.steps:
                origin_s = self._taker.clock_s() if step.restarts_clock else origin_s
                if not self._wait(origin_s + step.due_s):
                    return
                origin_s += min(self._paused_s, self._taker.clock_s() - origin_s - step.due_s)
                self._paused_s = 0.0
                channel = self._go_to(step)
                goal = self.stored + self.dropped + (step.frames or math.inf)
                while (left := goal - self.stored - self.dropped) > 0 and self._wait(0.0):
                    self._take(step, channel, None if left == math.inf else int(left))

    def _go_to(self, step: Step) -> PlannedChannel:
        """The step's place, channel and focus. A focus that is lost is noted, and the run goes on."""
        channel, focuser = self._experiment.channels[step.index.get("c", 0)], self._experiment.focuser
        if channel is not self._channel and channel.name and channel.channel:
            self._rig.presets.switch(channel.channel)
        self._channel = channel
        self._motion.go_to(focuser.corrected(step))
        try:
            focuser.focus_if_due(step, channel.request, lambda: self._wait(0.0), self.stopping.is_set)
        except FocusLost as error:
            self.problem = f"The autofocus failed{f' at {step.position}' if step.position else ''}. {error}"
            log.warning("%s", self.problem)
            self.note("focus-lost", self.problem)
        return channel

    @property
    def _shifts(self) -> tuple[tuple[float, float], ...]:
        """They fill in the SPAD array's gaps, so a camera-only channel has no use for them."""
        return ((0.0, 0.0),) if self._channel and self._channel.camera_only else self._experiment.shifts

    def _take(self, step: Step, channel: PlannedChannel, frames: int | None) -> None:
        """All the frames in one burst, or one frame in a burst for each shift."""
        rig, plan, request, shots = self._rig, self._plan, channel.request, len(self._shifts)
        triggers = plan.sum if shots > 1 else frames and frames * plan.sum
        before, way = self.stored + self.dropped, pair_by(rig)
        way = "time" if channel.camera_only and way == "evidence" else way  # it has nothing to be paired with
        expected = expected_triggering(rig, request, plan.dark, self._blinks) if way == "evidence" else None
        for shot, shift in enumerate(self._shifts):
            if shot and self.stopping.is_set():
                return
            self._motion.shift(shift)
            rig.microscope.set_shutter(not plan.dark)
            burst = Burst(
                number=next(self._bursts),
                interval_s=1 / request.fps,
                pair_by=way,
                triggers=triggers,
                triggering=expected and expected.changed(running=is_running(rig, request)),
                sum=plan.sum,
                shot=shot,
                shots=shots,
                shift=shift,
                camera_moved=self._motion.camera_moves,
                step=step.index,
                channel=channel.name,
                camera_only=channel.camera_only,
                position=step.position,
                pauses=self.pauses,
                stage_um=rig.microscope.position(),
            )
            self._taker.take(burst, replace(request, triggers=triggers))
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
                    self.on_frame()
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
