"""From a run's raw records to its frame table.

Being a pure function of them, it can be redone after a crash.
"""

import math
from pathlib import Path

from flimfuse.acquisition.checked_pairing import CheckedPairer
from flimfuse.acquisition.pairing import DETECTORS, NAMES, Pairer, Slot
from flimfuse.storage.run.journal import JournalReader
from flimfuse.storage.run.records import Blink, Burst, BurstEnd, Dropped, Ended, Exposure, Frame, Record, Shot

_INTERRUPTED = "The daemon died while it was recording."


class Framer:
    """Groups pairs into frames. A frame is stored if any of its pairs is whole, and dropped otherwise."""

    def __init__(self) -> None:
        self._burst = Burst(number=-1, interval_s=1.0, pair_by="counter")
        self._pairer: Pairer | CheckedPairer = Pairer(self._burst)
        self._frames = self._next_trigger = 0
        self._out: list[Frame | Dropped] = []
        self._parts: list[tuple[Burst, int, dict[str, Exposure], str | None]] = []

    def settled(self) -> bool:
        """Whether the burst under way has no more use for blinks."""
        return not isinstance(self._pairer, CheckedPairer) or self._pairer.settled

    @property
    def wants_blink(self) -> bool:
        """Whether only the light can show which exposures belong together."""
        return isinstance(self._pairer, CheckedPairer) and self._pairer.wants_blink

    def feed(self, record: Record) -> list[Frame | Dropped]:
        """The frames that this record completes."""
        if isinstance(record, Burst):
            self._burst, self._next_trigger = record, 0
            self._pairer = CheckedPairer(record, record.triggering) if record.triggering else Pairer(record)
        elif isinstance(record, Blink) and isinstance(self._pairer, CheckedPairer):
            self._pairer.blinks.add(record)
        elif isinstance(record, Exposure) and self._burst.number >= 0:  # frames from files come whole
            for slot in self._pairer.add(record):
                self._add(slot)
        elif isinstance(record, BurstEnd):
            fired = max(record.triggers, self._next_trigger + record.lost)
            pairer = self._pairer
            for slot in pairer.close(record.spent) if isinstance(pairer, CheckedPairer) else pairer.close():
                self._add(slot, record.cause)
            self._skip_to(fired, record.cause)
            if self._burst.shot == self._burst.shots - 1:
                self._finish()
        elif isinstance(record, Ended):
            self._finish()
        out, self._out = self._out, []
        return out

    def _add(self, slot: Slot, cause: str | None = None) -> None:
        wanted = ("camera",) if self._burst.camera_only else DETECTORS
        absent = [NAMES[name] for name in wanted if name not in slot.exposures]
        if slot.trigger >= (self._burst.triggers or math.inf) and (absent or self._burst.triggering):
            return  # a detector that missed triggers ran on beyond the plan
        self._skip_to(slot.trigger, None)
        gap = (cause or f"The {absent[0]} gave no exposure for this trigger.") if absent else None
        self._note(slot.exposures, slot.doubt or gap)

    def _skip_to(self, trigger: int, cause: str | None) -> None:
        cause = cause or "Neither detector gave an exposure for this trigger."
        burst = self._burst
        while self._next_trigger < trigger:
            whole = (trigger - self._next_trigger) // burst.sum
            if whole and burst.shots == 1 and not self._parts:  # one record, however far a counter jumps
                self._out.append(
                    Dropped(burst=burst.number, trigger=self._next_trigger, count=whole, cause=cause)
                )
                self._next_trigger += whole * burst.sum
            else:
                self._note({}, cause)

    def _note(self, exposures: dict[str, Exposure], gap: str | None) -> None:
        self._parts.append((self._burst, self._next_trigger, exposures, gap))
        self._next_trigger += 1
        if self._burst.shots == 1 and self._next_trigger % self._burst.sum == 0:
            self._finish()

    def _finish(self) -> None:
        parts, self._parts = self._parts, []
        gaps = tuple(gap for *_, gap in parts if gap)
        shots: dict[int, tuple[Burst, list[dict[str, Exposure]]]] = {}
        for burst, _, exposures, gap in parts:
            if not gap:
                shots.setdefault(burst.number, (burst, []))[1].append(exposures)
        if shots:
            burst, pairs = next(iter(shots.values()))
            cube = pairs[0].get("spad")
            self._out.append(
                Frame(
                    index=self._frames,
                    shots=tuple(_shot(*shot) for shot in shots.values()),
                    time_s=(cube if cube and cube.latest_s is None else pairs[0]["camera"]).time_s,
                    step=burst.step,
                    channel=burst.channel,
                    registration=burst.step.get("c", 0),
                    position=burst.position,
                    stage_um=burst.stage_um,
                    gaps=gaps,
                    pauses=burst.pauses,
                )
            )
            self._frames += 1
        elif parts:
            left = _indices([exposures for _, _, exposures, _ in parts])
            self._out.append(
                Dropped(burst=parts[0][0].number, trigger=parts[0][1], cause=gaps[0], exposures=left)
            )


def unfinished_records(run: Path, until: float = math.inf) -> list[Record]:
    """What the journal lacks if recording stopped dead: the last frames, and the records that end it.

    ``until`` is the length of journal to look at, in bytes.
    """
    framer, made, written, in_burst = Framer(), [], 0, False
    journal = JournalReader(run)
    for record in journal.read():
        if journal.offset > until:
            break
        if isinstance(record, Ended):
            return []
        made += framer.feed(record)
        written += isinstance(record, Frame | Dropped)
        in_burst = isinstance(record, Burst) or (in_burst and not isinstance(record, BurstEnd))
    missing: list[Record] = list(made[written:])
    if in_burst:
        end = BurstEnd(cause=_INTERRUPTED)
        missing += [end, *framer.feed(end)]
    return [*missing, *framer.feed(ended := Ended(error=_INTERRUPTED)), ended]


def lost_frames(run: Path) -> list[Frame]:
    """The frames whose records are damaged, provided that the raw records still give all the others."""
    framer, listed, made = Framer(), dict[int, Frame](), dict[int, Frame]()
    for record in JournalReader(run).read():
        made |= {item.index: item for item in framer.feed(record) if isinstance(item, Frame)}
        if isinstance(record, Frame):
            listed[record.index] = record
    agree = all(index in made and made[index].shots == frame.shots for index, frame in listed.items())
    return [frame for index, frame in made.items() if agree and index not in listed]


def _indices(pairs: list[dict[str, Exposure]]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(pair[name].index for pair in pairs if name in pair) for name in DETECTORS}


def _shot(burst: Burst, pairs: list[dict[str, Exposure]]) -> Shot:
    if burst.camera_only:
        return Shot(exposures={"camera": _indices(pairs)["camera"]})
    times = [pair["spad"].exposure_ms or 0.0 for pair in pairs]
    readouts = [pair["spad"].readouts or 0 for pair in pairs]
    return Shot(
        exposures=_indices(pairs),
        shift=burst.shift,
        camera_moved=burst.camera_moved,
        exposure_ms=sum(times) if all(times) else None,
        readouts=sum(readouts) if all(readouts) else None,
    )
