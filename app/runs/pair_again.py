"""Pairing a run's exposures again, by an offset that the user knows. The outcome is a new run."""

import shutil
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from flimfuse.acquisition.framing import Framer
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.core.triggering import Triggering
from flimfuse.storage.disk import refuse_existing
from flimfuse.storage.run.journal import JournalReader
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Blink, Burst, BurstEnd, Ended, Event, Exposure, Record
from flimfuse.storage.run.writer import RunWriter

_SAME_RATE = 0.01
_FEWEST_STEPS = 8
"""Of each detector, to believe a rate other than the planned one."""
_KEPT = ("simulated", "streams", "interval_s", "settings", "circumstances", "stage", "withheld")


def pair_again(path: str | Path, out: str | Path, offset: int, progress: Progress = silent) -> Run:
    """Copy a run's raw data to ``out``, with each first camera frame on the SPAD array's trigger ``offset``.

    That holds for the bursts that were left without a pair or, if there are none, for all.
    The new run has the old one's calibrations and recipe, and no results yet.
    """
    run, out = open_run(path), Path(out).expanduser()
    refuse_existing(out)
    raw: list[Record] = [
        record
        for record in JournalReader(run.path).read()
        if isinstance(record, Burst | BurstEnd | Blink | Exposure | Event | Ended)
    ]
    if not any(isinstance(record, Burst) for record in raw):
        raise FlimfuseError(f"{path} was made from files, so it has no exposures to pair.")
    if run.ended is None:
        raise FlimfuseError(f"{path} is not closed. Wait for it, or run `flimfuse process` on it first.")
    raw = _with_offset(run, raw, offset)
    results = run.results
    info = {name: getattr(run.info, name) for name in _KEPT}
    writer = RunWriter.create(out, run.calibrations(results.calibration if results else 0), **info)
    try:
        with writer:
            if results:
                writer.begin_results(results.recipe, results.registrations)
            _copy(run, raw, writer, progress)
        if not len(paired := open_run(out)):
            raise FlimfuseError(f"An offset of {offset} gives no pair. {paired.dropped[0].cause}")
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise
    return paired


def _with_offset(run: Run, raw: list[Record], offset: int) -> list[Record]:
    taken: dict[int, dict[str, list[Exposure]]] = defaultdict(lambda: {"camera": [], "spad": []})
    for record in raw:
        if isinstance(record, Exposure):
            taken[record.burst][record.detector].append(record)
    used = {index for frame in run.frames for shot in frame.shots for index in shot.exposures["camera"]}
    both = {number for number, exposures in taken.items() if all(exposures.values())}
    unpaired = {number for number in both if used.isdisjoint(each.index for each in taken[number]["camera"])}
    source = run.info.settings["acquisition"]["trigger"]
    return [
        _repaired(record, taken[record.number], source, offset)
        if isinstance(record, Burst) and record.number in (unpaired or both)
        else record
        for record in raw
    ]


def _repaired(burst: Burst, taken: dict[str, list[Exposure]], source: str, offset: int) -> Burst:
    """At the rate that both detectors kept, which need not be the planned one."""
    before = burst.triggering or Triggering(source=source, counted=taken["spad"][0].counter is not None)
    camera_s, spad_s = (
        median_low([b.reported_s - a.reported_s for a, b in pairwise(each)])
        if len(each) > _FEWEST_STEPS
        else 0
        for each in taken.values()
    )
    agreed = abs(camera_s - spad_s) < _SAME_RATE * camera_s
    return burst.changed(
        pair_by="evidence", triggering=before.changed(offset=offset), interval_s=camera_s if agreed else None
    )


def _copy(run: Run, raw: list[Record], writer: RunWriter, progress: Progress) -> None:
    framer = Framer()
    for done, record in enumerate(raw):
        progress("Pairing again", done / len(raw))
        if isinstance(record, Exposure):
            data = run.exposure(record.detector, record.index)
            record = record.model_copy(update={"index": writer.write_exposure(record.detector, data)})
        if isinstance(record, Ended):
            writer.commit(*framer.feed(record), Ended())
        else:
            writer.commit(record, *framer.feed(record))
