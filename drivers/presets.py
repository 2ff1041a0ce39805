"""Channels: the presets of Micro-Manager's configuration groups."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.geometry import Channel
from flimfuse.drivers.device_errors import device_errors
from flimfuse.drivers.mm import UniMMCore

USUAL_GROUP = "Channel"


class Presets:
    """The rig's channels are those of the group that Micro-Manager takes its own from."""

    def __init__(self, core: UniMMCore, set_shutter: Callable[[bool], None]) -> None:
        self._core, self._set_shutter = core, set_shutter
        self._chosen: Channel | None = None

    @property
    def group(self) -> str:
        return self._core.getChannelGroup() or USUAL_GROUP

    def names(self, group: str | None = None) -> tuple[str, ...]:
        return tuple(self._core.getAvailableConfigs(group or self.group))

    def named(self, text: str) -> Channel:
        """``NAME`` in the rig's group, or ``GROUP/NAME``. Micro-Manager allows no slash in either."""
        group, _, name = text.rpartition("/")
        group, groups = group or self.group, self._core.getAvailableConfigGroups()
        if group not in groups:
            raise FlimfuseError(
                f"The rig has no channel {name!r}, since its configuration has no group {group!r}. "
                f"Its groups are: {', '.join(groups) or 'none'}."
            )
        if name not in (names := self.names(group)):
            raise FlimfuseError(f"The group {group!r} has no channel {name!r}. It has: {', '.join(names)}.")
        return Channel(group=group, name=name)

    def label(self, channel: Channel) -> str:
        """As ``named`` takes it."""
        return channel.name if channel.group == self.group else str(channel)

    def current(self) -> Channel | None:
        """The chosen one, unless the devices have since been put in another, as by a turret's own buttons."""
        chosen = self._chosen
        group = chosen.group if chosen else self.group
        with device_errors("read which channel it is in"):
            found = self._core.getCurrentConfig(group) if self.names(group) else ""
            if chosen and not (found and self._changes(chosen)):
                return chosen
        return Channel(group=group, name=found, chosen=bool(chosen and chosen.chosen)) if found else None

    def check(self, channel: Channel) -> None:
        """Refuse a channel that would change the camera or the objective, on which the calibrations rest."""
        core = self._core
        with device_errors(f"read the channel {channel}"):
            fixed = {core.getCameraDevice(), *core.guessObjectiveDevices()}
            for device, name, value in self._changes(channel):
                if (device in fixed and name != "Exposure") or (device, name) == ("Core", "Camera"):
                    raise FlimfuseError(
                        f"The channel {channel} changes {name} of {device} to {value}. A rig's channels "
                        "share one camera setting and one objective: take that out of the preset."
                    )

    def switch(self, channel: Channel) -> None:
        """In the dark. A preset may bring a shutter of its own, so that one is closed as well."""
        self._set_shutter(False)
        with device_errors(f"switch to the channel {channel}"):
            self._core.setConfig(channel.group, channel.name)
            self._core.waitForConfig(channel.group, channel.name)
            self._core.setAutoShutter(False)
        self._chosen = channel
        self._set_shutter(False)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Return to the present channel afterwards, if the rig is in one."""
        before, chosen = self.current(), self._chosen
        try:
            yield
        finally:
            if before and self._chosen is not chosen:
                self.switch(before)

    def _changes(self, channel: Channel) -> list[tuple[str, str, str]]:
        """The preset's settings that the devices do not have now."""
        settings = self._core.getConfigData(channel.group, channel.name)
        return [item for item in settings if not _same(self._core.getProperty(item[0], item[1]), item[2])]


def _same(one: object, other: object) -> bool:
    """Devices write 2 as 2.0000."""
    try:
        return float(str(one)) == float(str(other))
    except ValueError:
        return str(one) == str(other)
