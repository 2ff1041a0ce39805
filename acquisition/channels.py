"""The channels of a plan, each with the rate and the exposure that it comes to on the rig."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from flimfuse.acquisition.rig import Rig
from flimfuse.acquisition.triggering import planned_request
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Channel
from flimfuse.core.plan import Plan
from flimfuse.drivers.presets import USUAL_GROUP
from flimfuse.drivers.protocol import Request

if TYPE_CHECKING:
    import useq


@dataclass(frozen=True)
class PlannedChannel:
    """A plan without channels has one with no ``name``, in whichever ``channel`` the rig stands."""

    name: str | None
    channel: Channel | None
    request: Request

    @property
    def camera_only(self) -> bool:
        return bool(self.channel and self.channel.camera_only)


def plan_channels(plan: Plan, wanted: "tuple[useq.Channel, ...]", rig: Rig) -> list[PlannedChannel]:
    """In the order of the sequence's axis c."""
    found = [rig.channel(_spelt(each, rig)) for each in wanted]
    names = [rig.presets.label(channel) for channel in found]
    if unknown := [name for name in plan.camera_only if name not in names]:
        raise FlimfuseError(
            f"camera_only names {unknown[0]!r}, but the plan's channels are: {', '.join(names) or 'none'}."
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise FlimfuseError(
            f"The plan has the channel {twice[0]!r} twice, so its frames could not be told apart by name. "
            "Give the second a preset of its own."
        )
    return [
        _planned(plan, rig, name, channel, each.exposure)
        for name, channel, each in zip(names, found, wanted, strict=True)
    ] or [_planned(plan, rig, None, rig.circumstances().channel_at(0), None)]


def _spelt(channel: "useq.Channel", rig: Rig) -> str:
    """useq fills in its usual group wherever none was given."""
    meant = "group" in channel.model_fields_set and rig.presets.names(USUAL_GROUP)
    return f"{channel.group}/{channel.config}" if meant or channel.group != USUAL_GROUP else channel.config


def _planned(
    plan: Plan, rig: Rig, name: str | None, channel: Channel | None, exposure_ms: float | None
) -> PlannedChannel:
    """The exposure is the first of: the channel's in the plan, the plan's, the channel's in the rig file."""
    if channel and not (exposure_ms or plan.exposure_ms):
        exposure_ms = rig.settings.of_channel(channel.group, channel.name).exposure_ms
    if channel and name in plan.camera_only:
        channel = channel.changed(camera_only=True)
    try:
        return PlannedChannel(name, channel, planned_request(rig, plan, exposure_ms))
    except FlimfuseError as error:
        raise FlimfuseError(f"In the channel {name}: {error}" if name else str(error)) from None
