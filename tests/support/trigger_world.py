"""A burst on paper: real detectors' timing, fed to the pairing in order of arrival with no clock at all.

Each exposure's index is the trigger that it truly answered, so a wrong pair shows.
"""

from dataclasses import dataclass

import numpy as np

from flimfuse.acquisition.framing import Framer
from flimfuse.core.triggering import Triggering
from flimfuse.drivers.camera import LATE_S
from flimfuse.storage.run.records import Blink, Burst, BurstEnd, Dropped, Exposure, Frame

FREE = 10**6
"""Added to the index of a frame that answered no trigger."""


@dataclass
class World:
    """``files_s`` is how long after its interval EzTime saves a file, or None for a SPAD array with a clock.

    A late detector that is the source delays all triggers. One that is not misses the first ones.
    EzTime may have been started ``early_s`` before the run, miss the trigger ``slip``, or be ``spent`` at the
    planned count. The camera's frame ``held`` comes an interval late, and it misses the next trigger.
    """

    source: str = "spad"
    fps: float = 10.0
    triggers: int = 60
    exposure_s: float | None = None
    readout_s: float = 0.01
    overlap: bool = False
    free_running: bool = False
    counter_start: int | None = 1
    camera_late_s: float = 0.0
    spad_late_s: float = 0.0
    files_s: float | None = None
    shutter: bool = True
    measured: bool = False
    missed_share: float = 0.0
    jitter_s: float = 0.001
    stall_s: float = 0.0
    rate_error: float = 0.0
    blinks: int = 0
    early_s: float = 0.0
    slip: int | None = None
    spent: bool = False
    held: int | None = None
    own_clock: bool = False
    seed: int = 0

    def __post_init__(self):
        self.rng, self.interval_s = np.random.default_rng(self.seed), 1 / self.fps
        self.exposure_s = self.exposure_s or max(0.95 * self.interval_s - 0.025, 0.2 * self.interval_s)
        self.dark = []

    def triggering(self):
        files = self.files_s is not None
        lag_s = (self.interval_s - self.exposure_s + self.files_s if files else 0.0) - self.readout_s
        return Triggering(
            source=self.source,
            lag_s=(lag_s - 0.005, lag_s + 0.005) if self.measured else (-LATE_S, 30.0 * files),
            measured=self.measured,
            counted=files,
            timed=not files or (self.measured and self.source != "spad"),
            armed=not files or self.source == "camera",
            blinks=self.blinks if self.shutter else None,
        )

    def taken(self, detector):
        """(trigger, start, end) of each exposure."""
        late_s = {"camera": self.camera_late_s, "spad": self.spad_late_s}
        first_s = 0.002 + late_s.get(self.source, 0.0) - self.early_s
        endless = self.source == "external" or (self.source == "spad" and self.files_s is not None)
        endless &= not self.spent
        ready_s, taken = late_s[detector] - self.early_s * (detector == "spad"), []
        missed = self.slip if detector == "spad" else self.held and self.held + 1
        for trigger in range(3 * self.triggers + 20 if endless else self.triggers):
            start_s = first_s + trigger * self.interval_s * (1 + self.rate_error)
            if detector == "camera" and self.free_running:
                trigger, start_s = FREE + trigger, ready_s
            lossy = detector != self.source and (detector == "camera" or self.files_s is None)
            if start_s < ready_s or trigger == missed or (lossy and self.rng.random() < self.missed_share):
                continue
            whole = detector == "spad" and self.files_s is not None
            taken.append((trigger, start_s, start_s + (self.interval_s if whole else self.exposure_s)))
            if detector == "camera":
                busy = (self.exposure_s, self.readout_s)
                ready_s = start_s + (max(busy) if self.overlap else sum(busy)) - 1e-9
        return taken[: self.triggers]

    def arrivals(self, detector):
        """(arrival, detector, count, trigger, start, end). A stall holds up all that falls into it."""
        delay_s = self.readout_s if detector == "camera" else self.files_s or 0.0
        free_s = 0.0
        for count, (trigger, start_s, end_s) in enumerate(self.taken(detector)):
            arrival_s = end_s + delay_s + self.rng.exponential(self.jitter_s)
            arrival_s += self.interval_s * (detector == "camera" and trigger == self.held)
            if self.rng.random() < 0.05:
                arrival_s += self.rng.uniform(0, self.stall_s)
            free_s = max(free_s + 1e-4, arrival_s)
            yield free_s, detector, count, trigger, start_s, end_s

    def exposure(self, arrival_s, detector, count, trigger, start_s, end_s):
        dark_s = sum(max(0.0, min(end_s, opened) - max(start_s, closed)) for closed, opened in self.dark)
        light = 100 * (detector == "camera") + 50 * (1 - dark_s / (end_s - start_s)) * self.rng.normal(
            1, 0.01
        )
        values = {"time_s": arrival_s - self.exposure_s}
        if detector == "camera":
            values = (
                {"time_s": start_s + self.readout_s}
                if self.own_clock
                else values | {"latest_s": values["time_s"]}
            )
        if detector == "camera" and self.counter_start is not None:
            values["counter"] = self.counter_start + count
        elif detector == "spad" and self.files_s is not None:
            values = {"counter": count, "time_s": count * self.interval_s, "latest_s": values["time_s"]}
        elif detector == "spad":
            values = {"time_s": start_s}
        self.dimmed |= {trigger} if dark_s > 0.2 * (end_s - start_s) else set()
        return Exposure(
            detector=detector, index=trigger, exposure_ms=1000 * self.exposure_s, light=light, **values
        )

    def play(self):
        """The journal, with the shutter blinked as a recorder would."""
        framer, self.journal, self.made, self.dimmed = Framer(), [], [], set()

        def commit(record):
            self.journal.append(record)
            self.made += framer.feed(record)

        commit(
            Burst(
                number=0,
                interval_s=self.interval_s,
                pair_by="evidence",
                triggers=self.triggers,
                triggering=self.triggering(),
            )
        )
        dark_frames = None
        for arrival in sorted([*self.arrivals("camera"), *self.arrivals("spad")]):
            now_s, detector = arrival[:2]
            if dark_frames == 3 and now_s > self.dark[-1][1]:
                commit(Blink(time_s=self.dark[-1][1], open=True))
                dark_frames = None
            commit(self.exposure(*arrival))
            if dark_frames is None and framer.wants_blink:
                commit(Blink(time_s=now_s, open=False))
                self.dark.append((now_s + self.rng.uniform(0, 0.015), np.inf))
                dark_frames = 0
            elif dark_frames in (0, 1, 2) and detector == "camera" and (dark_frames := dark_frames + 1) == 3:
                self.dark[-1] = self.dark[-1][0], now_s + self.interval_s / 2 + self.rng.uniform(0, 0.015)
        commit(BurstEnd(triggers=self.triggers, spent=self.spent))
        return self

    @property
    def pairs(self):
        shots = (item.shots[0].exposures for item in self.made if isinstance(item, Frame))
        return [(shot["camera"][0], shot["spad"][0]) for shot in shots]

    @property
    def wrong(self):
        return [(camera, spad) for camera, spad in self.pairs if camera != spad or camera in self.dimmed]

    @property
    def dropped(self):
        return [item for item in self.made if isinstance(item, Dropped)]
