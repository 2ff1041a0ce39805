"""Registering the detectors by points that were picked on the page."""

from pathlib import Path

from pydantic import Field

from flimfuse.core.errors import FlimfuseError
from flimfuse.registration.homography import from_points
from flimfuse.viewer.analysis import OfFrame
from flimfuse.viewer.shown import Shown


class Points(OfFrame):
    """The same places, (y, x), on the frame's two raw pictures."""

    camera: tuple[tuple[float, float], ...] = Field(max_length=200)
    spad: tuple[tuple[float, float], ...] = Field(max_length=200)


def register_by_points(shown: Shown, points: Points) -> str:
    """Make these points the registration of the frame's channel, if the pictures bear them out."""
    from flimfuse.acquisition.readiness import optical_conditions  # slow, with every file reader
    from flimfuse.registration.picked import confirmed
    from flimfuse.storage.calibration_folder import keep_calibration

    now, settings = shown.run.info.circumstances, shown.run.info.settings
    if now is None:
        raise FlimfuseError("This run was not recorded by a daemon, so it has no rig to register.")
    found = from_points(
        points.camera, points.spad, settings["spad"]["layout"], (now.spad_shape[0], now.spad_shape[1])
    )
    shown.refresh()
    frame = shown.frame(-1 if shown.preview else points.frame)  # a preview has let that one go by now
    found = confirmed(found, frame.camera, frame.cubes[0].counts.sum(axis=-1))
    found = found.changed(conditions=optical_conditions(now))
    channel = now.channel_at(frame.record.registration)
    path = keep_calibration(Path(settings["calibration_folder"]), "registration", found, channel)
    return (
        f"Saved {path}, which holds from the next run or preview. "
        f"The points agree with the pictures, which fix it to {found.residual_pitch:.2f} pitches rms."
    )
