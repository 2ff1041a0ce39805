"""What the page is told of a run: how it stands, and what it has to offer."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from flimfuse.core.stream import reach
from flimfuse.export.request import marks_of, pixel_size_um
from flimfuse.export.view import map_label, unit_of
from flimfuse.storage.run.reader import Run
from flimfuse.viewer.regions import regions_stamp
from flimfuse.viewer.shown import Shown

_FRAMES_FOR_RATE = 40


class Tab(NamedTuple):
    """A picture on offer. ``map`` is the result's image that is measured and exported while it is on show."""

    layer: str
    label: str
    map: str | None
    hint: str = ""


def describe(shown: Shown) -> dict[str, Any]:
    run, results, state = shown.run, shown.run.results, shown.state()
    spad, outputs = run.info.streams.get("spad"), results.outputs if results else ()
    return {
        "key": shown.key,
        "name": run.path.name,
        "created": run.info.created,
        "version": shown.version,
        "regions": regions_stamp(run),
        "simulated": run.info.simulated,
        "preview": shown.preview,
        "state": state,
        "writing": shown.writing,
        "trouble": _trouble(shown, state),
        "frames": len(run),
        "dropped": None if state == "killed" else sum(drop.count for drop in run.dropped),
        "rate": _rate(run),
        "sizes": shown.stacks.sizes._asdict(),
        "positions": [shown.stacks.position_title(n) for n in range(shown.stacks.sizes.position)],
        "channels": shown.stacks.channels,
        "marks": marks_of(run),
        "tabs": [tab._asdict() for tab in _tabs(shown)],
        "has_photons": spad is not None,
        "has_phasors": bool(results and spad and spad.gate_ns is None),
        "caveat": results and results.caveat,
        "results": results and results.name,
        "maps": {name: {"label": map_label(name), "unit": unit_of(name)} for name in outputs},
        "pixel_um": results and pixel_size_um(results.registrations[0]),
    }


def _tabs(shown: Shown) -> Iterator[Tab]:
    run, results, streams = shown.run, shown.run.results, shown.run.info.streams
    outputs = results.outputs if results else ()
    main = next((name for name in ("lifetime", "intensity") if name in outputs), None)
    if "lifetime" in outputs:
        yield Tab("lifetime", "Lifetime", main)
        yield Tab("wipe", "Samples", main, "Wipe between the real SPAD samples and the upsampled image")
        yield Tab("lifetime_std", "Error", "lifetime_std", "The lifetime's standard error")
    for name in outputs:
        if name not in ("lifetime", "lifetime_std") and not (main == "lifetime" and name.endswith("_std")):
            yield Tab(name, map_label(name).removesuffix(f" ({unit_of(name)})"), name)
    if results and "spad" in streams and any(reach(results.recipe)) and (shown.writing or len(run) > 1):
        yield Tab("pooled", "Pooled", main, "How many frames each part of the picture pools")
    if results and {"camera", "spad"} <= streams.keys():
        yield Tab("overlay", "Overlay", main, "Check the registration")
    if "camera" in streams and "stitched_from" not in run.info.settings:
        yield Tab("camera", "Camera", main, "The raw camera frame")
    if "spad" in streams:
        yield Tab("spad", "SPAD", main, "The raw photon counts")


def _trouble(shown: Shown, state: str) -> str | None:
    """What is amiss with the run, and the way out."""
    run, command = shown.run, f'flimfuse process "{shown.key}"'
    if state == "damaged":
        return f'Some of this run\'s records are damaged. To see what is lost: flimfuse verify "{shown.key}"'
    if state == "killed":
        return f"The recording was cut off. To recover its last frames and finish its results: {command}"
    problems = [f"The recording ended early. {run.ended.error}"] if run.ended and run.ended.error else []
    if lost := [event for event in run.events if event.what == "focus-lost"]:
        problems.append(
            f"Autofocus failed at {len(lost)} of its tries, last at {lost[-1].time_s:.0f} s. {lost[-1].text}"
        )
    if run.results is None:
        problems.append(f"Raw data only. {run.info.withheld or ''}".strip())
    elif state != "finished" and not (shown.writing or shown.preview):
        waiting = sum(not frame.processed for frame in run)
        problems += [f"{waiting} of {len(run)} frames have no result. To make them: {command}"] * bool(
            waiting
        )
    return " ".join(problems) or None


def _rate(run: Run) -> float | None:
    """Of the latest frames, without the time of any pause."""
    frames = run.frames[-_FRAMES_FOR_RATE:]
    gaps_s = [
        after.time_s - before.time_s for before, after in pairwise(frames) if before.pauses == after.pauses
    ]
    return len(gaps_s) / sum(gaps_s) if sum(gaps_s) > 0 else None
