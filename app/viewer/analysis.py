"""The numbers beside the picture: decays, phasors and the detectors' load."""

import base64
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from pydantic import Field

from flimfuse.core.model import Model
from flimfuse.plotting.painting import thinned
from flimfuse.registration.homography import transform
from flimfuse.storage.run.reader import StoredFrame
from flimfuse.viewer.planes import plane_of
from flimfuse.viewer.shown import Shown

if TYPE_CHECKING:
    from flimfuse.processing.analysis.decays import Decay

PHASOR_G, PHASOR_S, _PHASOR_CELLS = (-0.05, 1.05), (0.0, 0.66), (165, 275)


class OfFrame(Model):
    frame: int = Field(ge=0)


class AtPoint(OfFrame):
    """A place on the picture of ``layer``, and the ``count`` of samples to take around it."""

    y: float
    x: float
    count: int = Field(1, ge=1, le=1000)
    layer: str = "lifetime"
    exposure: int = Field(0, ge=0)


class OfPhasor(OfFrame):
    """``circle`` is (g, s, radius)."""

    circle: tuple[float, float, float] | None = None


def point(shown: Shown, asked: AtPoint) -> dict[str, Any]:
    """The picture's value at a place, and the decay of the real samples nearest to it."""
    frame = shown.frame(asked.frame)
    plane, results = plane_of(frame, asked.layer, asked.exposure), shown.run.results
    place = np.add([asked.y, asked.x], 0.5) // plane.stretch
    y, x = np.clip(place, 0, np.subtract(plane.values.shape, 1)).astype(int).tolist()
    found = {"label": plane.label, "unit": plane.unit, "y": y, "x": x, "value": float(plane.values[y, x])}
    if results and f"{plane.layer}_std" in results.outputs:
        found["std"] = float(frame.image(f"{plane.layer}_std")[y, x])
    if not has_lifetimes(frame):
        return found
    with shown.analysing:
        inspection, on_grid = shown.inspect(asked.frame), np.array([asked.y, asked.x])
        grid = inspection.job.registration
        if plane.layer == "spad":
            on_grid = inspection.samples.on_grid[y, x]
        elif plane.layer == "camera":
            on_grid = transform(np.linalg.inv(grid.matrix), on_grid) * grid.factor
        if (
            (on_grid < -0.5) | (on_grid > inspection.samples.guide.shape)
        ).any():  # beyond the SPAD array's view
            return found
        chosen = inspection.nearest(on_grid[0], on_grid[1], asked.count)
        return found | {
            "places": inspection.samples.on_grid[chosen],
            "decay": curve(inspection.decay(chosen)),
        }


def has_lifetimes(frame: StoredFrame) -> bool:
    return frame.processed and not (frame.run.camera_only or frame.record.camera_only)


def phasor(shown: Shown, asked: OfPhasor) -> dict[str, Any]:
    """The phasors' density by intensity, and a veil over the pixels outside the circle."""
    with shown.analysing:
        inspection = shown.inspect(asked.frame)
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
    if (circle := asked.circle) is None:
        return found
    inside = np.hypot(g - circle[0], s - circle[1]) <= circle[2]
    veil = np.zeros((*g.shape, 4), np.uint8)
    veil[~inside, 3] = 215
    return found | {"veil": _data_url(veil), "share": light[inside].sum() / max(light.sum(), 1e-20)}


def detector_load(shown: Shown, asked: OfFrame) -> dict[str, Any]:
    """The share of camera pixels that saturate, and the busiest SPAD pixels' photons for each readout.

    A camera is taken to saturate where its brightest value fills 8 or more bits. A SPAD pixel keeps one
    photon a readout. The 95th percentile leaves out hot pixels.
    """
    run, shot = shown.run, shown.frame(asked.frame).record.shots[0]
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


def curve(decay: "Decay | None") -> dict[str, Any] | None:
    return vars(decay) | {"residuals": decay.residuals} if decay else None


def _data_url(pixels: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", pixels)[1].tobytes()).decode()
