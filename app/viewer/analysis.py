"""The numbers beside the picture: decays, regions, phasors and the detectors' load."""

import base64
import math
import time
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.export.request import has_lifetime
from flimfuse.export.table import region_rows
from flimfuse.plotting.painting import thinned
from flimfuse.processing.analysis.regions import Region
from flimfuse.viewer.source import Shown

if TYPE_CHECKING:
    from flimfuse.processing.analysis.decays import Decay

PHASOR_G, PHASOR_S, _PHASOR_CELLS = (-0.05, 1.05), (0.0, 0.66), (165, 275)
_POINTS_IN_TIME, _BUDGET_S, _COURSES_KEPT = 100, 0.25, 20


def point(shown: Shown, index: int, y: float, x: float, count: int) -> dict[str, Any]:
    """The result at a place, and the decay of the ``count`` real samples nearest to it."""
    frame = shown.frame(index)
    lifetime = frame.lifetime
    pixel = tuple(np.clip(np.rint([y, x]), 0, np.subtract(lifetime.shape, 1)).astype(int))
    with shown.analysing:
        inspection = shown.inspect(index)
        chosen = inspection.nearest(y, x, count)
        found = {"places": inspection.samples.on_grid[chosen], "decay": _decay(inspection.decay(chosen))}
    return found | {"lifetime": lifetime[pixel], "lifetime_std": frame.lifetime_std[pixel]}


def region_figures(shown: Shown, index: int, regions: tuple[Region, ...], selected: int) -> dict[str, Any]:
    """Each region's row of the CSV export, and the pooled decay of the selected one."""
    with shown.analysing:
        inspection = shown.inspect(index)
        rows, decay = region_rows(inspection, regions), None
        if 0 <= selected < len(regions) and has_lifetime(inspection.results):
            decay = inspection.decay(
                inspection.within(regions[selected].mask(inspection.samples.guide.shape))
            )
    return {"rows": rows, "decay": _decay(decay)}


def courses(shown: Shown, index: int, regions: tuple[Region, ...]) -> dict[str, Any]:
    """Each region's mean over time, at this frame's position and z. Ask again until it is ``complete``."""
    from flimfuse.runs.inspection import Inspection

    shape, series = shown.frame(index).lifetime.shape, shown.stacks.through(index)
    step = 2 ** max(
        0, math.ceil(math.log2(len(series) / _POINTS_IN_TIME))
    )  # as a run grows, points are reused
    frames = [frame for i in series[::step] if (frame := shown.run[i]).processed]
    outlines = tuple(region.corners for region in regions)
    if len(shown.means) > _COURSES_KEPT:
        shown.means.clear()
    known = shown.means.setdefault((shown.run.result_sets[-1].name, outlines), {})
    masks, deadline = [region.mask(shape) for region in regions], time.monotonic() + _BUDGET_S
    for frame in reversed(frames):
        if frame.record.index not in known and time.monotonic() < deadline:
            try:
                known[frame.record.index] = Inspection(frame).means(masks)
            except FlimfuseError:  # a preview's older frames are gone
                known[frame.record.index] = None
    ready = [(frame.time_s, means) for frame in frames if (means := known.get(frame.record.index))]
    return {
        "complete": all(frame.record.index in known for frame in frames),
        "times": [time_s for time_s, _ in ready],
        "lifetimes": [[means[n].lifetime for _, means in ready] for n in range(len(regions))],
        "errors": [[means[n].lifetime_std for _, means in ready] for n in range(len(regions))],
    }


def phasor(shown: Shown, index: int, circle: tuple[float, float, float] | None) -> dict[str, Any]:
    """The phasors' density by intensity, and a veil over the pixels outside a circle (g, s, radius)."""
    with shown.analysing:
        inspection = shown.inspect(index)
        (g, s), light = inspection.phasor, np.fmax(inspection.samples.guide, 0)
    density = np.histogram2d(
        s.ravel(), g.ravel(), _PHASOR_CELLS, (PHASOR_S, PHASOR_G), weights=light.ravel()
    )[0]
    level = (255 * np.sqrt(density[::-1] / max(density.max(), 1e-20))).astype(np.uint8)
    cloud = np.dstack(
        [cv2.applyColorMap(64 + level // 4 * 3, cv2.COLORMAP_INFERNO), cv2.convertScaleAbs(level, alpha=6)]
    )
    found = {
        "g": PHASOR_G,
        "s": PHASOR_S,
        "cloud": _data_url(cloud),
        "period_ns": shown.run.info.streams["spad"].period_ns,
    }
    if circle is None:
        return found
    inside = np.hypot(g - circle[0], s - circle[1]) <= circle[2]
    veil = np.zeros((*g.shape, 4), np.uint8)
    veil[~inside, 3] = 215
    return found | {"veil": _data_url(veil), "share": light[inside].sum() / max(light.sum(), 1e-20)}


def detector_load(shown: Shown, index: int) -> dict[str, Any]:
    """The share of camera pixels that saturate, and the busiest SPAD pixels' photons for each readout.

    A camera is taken to saturate where its brightest value fills 8 or more bits. A SPAD pixel keeps one
    photon a readout. The 95th percentile leaves out hot pixels.
    """
    run, shot = shown.run, shown.frame(index).record.shots[0]
    load = {}
    if "camera" in shot.exposures and run.info.streams["camera"].dtype != "float32":
        camera = run.exposure("camera", shot.exposures["camera"][0])
        top = int(camera.max())
        load["saturated"] = (
            np.count_nonzero(camera == top) / camera.size if top >= 255 and not top & (top + 1) else 0.0
        )
    if "spad" in shot.exposures:
        photons = thinned(run.cube(shot).counts.sum(axis=-1, dtype=np.uint32))
        load["photons"] = float(np.median(photons))
        if shot.readouts:
            load["pile_up"] = float(np.quantile(photons, 0.95)) / shot.readouts
    return load


def _decay(decay: "Decay | None") -> dict[str, Any] | None:
    return vars(decay) | {"residuals": decay.residuals} if decay else None


def _data_url(pixels: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", pixels)[1].tobytes()).decode()
