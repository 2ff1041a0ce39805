"""The whole service on a simulated rig, scored against the truth."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flimfuse.acquisition.client import Client
from flimfuse.acquisition.jobs import Jobs
from flimfuse.core.children import Child
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.messages import RunStatus
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import RigSettings, load_settings
from flimfuse.processing.pipeline import own_samples
from flimfuse.rig.children import service
from flimfuse.simulators.rig import SIZES, UM_PER_PITCH, SimulatedRig
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Event
from flimfuse.storage.run.writer import RunWriter

_SCORED_FRAMES = 3
_WELL_PITCHES = 1.25  # for each column of the sensor, whose field is two pitches a column wide


@dataclass(frozen=True)
class Score:
    """Rms errors in ns against the scene's true lifetime, wherever the specimen is not dark."""

    flimfuse: float
    bilinear: float


@contextmanager
def simulated_service(
    data_folder: Path, fps: float, progress: Progress = silent, **simulation: Any
) -> Iterator[tuple[Client, list[Child]]]:
    """A daemon and a worker, as processes, on a simulated rig with these ``[simulation]`` settings."""
    values = {
        "data_folder": str(data_folder.absolute()),
        "daemon.reserve_gb": 0.5,
        "laser.rate_mhz": 80.0,
        "acquisition.fps": fps,
        "acquisition.settle_ms": 0.0,
        "camera.driver": "simulated",
        "spad.driver": "simulated",
        "spad.layout": "flimera",
    } | {f"simulation.{name}": value for name, value in simulation.items()}
    with tempfile.TemporaryDirectory(prefix="flimfuse-", ignore_cleanup_errors=True) as folder:
        rig_file = Path(folder, "rig.toml")
        lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()]
        rig_file.write_text("".join(lines), encoding="utf-8")
        try:
            load_settings(rig_file)
        except FlimfuseError as error:
            raise FlimfuseError(str(error).removeprefix(f"{rig_file}: ")) from None
        with service(rig_file, progress=progress) as running:
            yield running


def follow(
    client: Client, children: list[Child], run: RunStatus, watch: Callable[[RunStatus], None]
) -> RunStatus:
    """Wait until every frame has its result, or a child has died."""

    def checked(status: RunStatus) -> None:
        for child in children:
            child.check()
        watch(status)

    while (run := client.wait(run, watch=checked)).state != "closed":
        pass
    return run


def two_wells(loops: int, size: str) -> dict[str, Any]:
    """The sequence of a position in each half of the scene, of which the right one is treated."""
    x_um = _WELL_PITCHES * SIZES[size][0][1] * UM_PER_PITCH
    wells = [{"x": x, "y": 0, "name": name} for x, name in ((-x_um, "control"), (x_um, "treated"))]
    return {"stage_positions": wells, "time_plan": {"interval": 0, "loops": loops}}


def mark_treatment(path: Path) -> None:
    """The simulated rig's clock counts frames, so the treatment came with the middle one."""
    run = Run(path)
    with RunWriter(path) as writer:
        writer.commit(Event(what="mark", time_s=run[len(run) // 2].time_s, text="Drug added"))


def score(run: Run) -> Score:
    """Over a few frames spread through a run of the simulated rig, with bilinear interpolation of the same
    samples.
    """
    settings = RigSettings.checked({k: v for k, v in run.info.settings.items() if k != "plan"}, str(run.path))
    rig, results = SimulatedRig(settings), run.results
    assert results
    errors = []
    for index in np.unique(np.linspace(0, len(run) - 1, _SCORED_FRAMES).astype(int)):
        frame = run[index]
        exposure = run.exposures["camera"][frame.record.shots[0].exposures["camera"][0]]
        number = exposure.burst * run.info.settings["plan"]["sum"] + (exposure.counter or 0)
        number = number % settings.simulation.pool if settings.simulation.pool else number
        rig.stage_um = np.array([um or 0.0 for um in frame.record.stage_um[:2]])
        truth = rig.truth(results.registrations[0], number / settings.acquisition.fps)
        samples = own_samples(Jobs(run, results).alone(frame.record), results.recipe)
        if not np.isfinite(samples.maps["lifetime"][0]).any():
            raise FlimfuseError(f"Frame {index} has too few photons for any lifetime.")
        lit = truth.brightness > 0.1 * truth.brightness.mean()
        errors.append([(image - truth.lifetime)[lit] for image in (frame.lifetime, samples.interpolated())])
    ours, theirs = (float(np.sqrt(np.mean(np.concatenate(part) ** 2))) for part in zip(*errors, strict=True))
    return Score(ours, theirs)
