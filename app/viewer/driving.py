"""What the page may change: the daemon's recording, the registration, and a run's regions."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from flimfuse.acquisition.client import Client
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.model import Model
from flimfuse.core.plan import Plan
from flimfuse.processing.analysis.regions import REGIONS_FILE, Regions, drawn_regions
from flimfuse.registration.homography import from_points
from flimfuse.registration.picked import confirmed
from flimfuse.storage.calibration_folder import keep_calibration
from flimfuse.storage.disk import write_file
from flimfuse.storage.run.reader import Run


class Order(Model):
    action: Literal["acquire", "stop", "pause", "resume"]
    name: str | None = None
    plan: Plan = Plan()


class Points(Model):
    """The same places, (y, x), on the camera's and on the SPAD array's raw picture."""

    camera: tuple[tuple[float, float], ...] = Field(max_length=200)
    spad: tuple[tuple[float, float], ...] = Field(max_length=200)


def obey(client: Client, order: Order) -> None:
    """Pass an order on. A preview gives way to whatever is started next."""
    if order.action != "acquire":
        getattr(client, order.action)()
        return
    for run in client.status().runs:
        if run.preview and run.state in ("recording", "paused"):
            client.stop()
            client.wait(run, results=False)
    name = order.name
    if name and not name.lower().endswith(".zarr"):
        name += ".ome.zarr"
    client.acquire(name=name or None, **order.plan.model_dump(exclude_unset=True))


def register_by_points(run: Run, points: Points) -> str:
    """Make these points the rig's registration, if the run's latest pictures bear them out."""
    from flimfuse.acquisition.readiness import optical_conditions  # slow, with every file reader

    now, settings = run.info.circumstances, run.info.settings
    if now is None:
        raise FlimfuseError("This run was not recorded by a daemon, so it has no rig to register.")
    found = from_points(
        points.camera, points.spad, settings["spad"]["layout"], (now.spad_shape[0], now.spad_shape[1])
    )
    if not run.frames:
        raise FlimfuseError("This run has no frame to check the points against.")
    found = confirmed(found, run[-1].camera, run[-1].cubes[0].counts.sum(axis=-1))
    found = found.changed(conditions=optical_conditions(now))
    path = keep_calibration(Path(settings["calibration_folder"]), "registration", found)
    return (
        f"Saved {path}, which holds from the next run or preview. "
        f"The points agree with the pictures, which fix it to {found.residual_pitch:.2f} pitches rms."
    )


def keep_regions(run: Run, regions: Regions) -> None:
    if not run.path.is_dir():
        raise FlimfuseError(f"{run.path} is gone, so the regions cannot be kept.")
    try:
        drawn_regions(run.path)
    except FlimfuseError as error:
        raise FlimfuseError(
            f"{error} It is left as it is, and no regions are kept until it is mended."
        ) from None
    try:
        write_file(run.path / REGIONS_FILE, regions.model_dump_json(exclude_none=True).encode())
    except OSError as error:
        raise FlimfuseError(f"The regions cannot be kept in {run.path}: {error.strerror}.") from error
