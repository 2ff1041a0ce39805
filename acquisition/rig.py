"""The devices that a daemon owns."""

from dataclasses import dataclass, replace

from flimfuse.acquisition.readiness import BuiltIn
from flimfuse.core.geometry import Channel, Circumstances
from flimfuse.core.settings import RigSettings
from flimfuse.drivers.autofocus import HardwareAutofocus
from flimfuse.drivers.microscope import Microscope
from flimfuse.drivers.presets import Presets
from flimfuse.drivers.protocol import Detector


@dataclass(frozen=True)
class Rig:
    """Simulated and replayed detectors share a ``software_trigger`` in place of a wire."""

    settings: RigSettings
    microscope: Microscope
    camera: Detector
    spad: Detector
    built_in: BuiltIn
    autofocus: HardwareAutofocus | None = None
    software_trigger: bool = False

    @property
    def presets(self) -> Presets:
        return self.microscope.presets

    def with_settings(self, **sections: object) -> "Rig":
        """The same devices, for a measurement that needs other settings than runs do."""
        return replace(self, settings=self.settings.model_copy(update=sections))

    def listed_channels(self) -> list[Channel]:
        """Those in the rig file."""
        return [self.channel(name) for name in self.settings.channels]

    def channel(self, text: str) -> Channel:
        """A channel by its name, or by ``GROUP/NAME``, if the rig can take it."""
        self.presets.check(channel := self.presets.named(text))
        return self._as_listed(channel)

    @property
    def detectors(self) -> dict[str, Detector]:
        """In the order of arming: the one that triggers the other comes last."""
        detectors = {"camera": self.camera, "spad": self.spad}
        return (
            dict(reversed(detectors.items())) if self.settings.acquisition.trigger == "camera" else detectors
        )

    @property
    def simulated(self) -> bool:
        return self.camera.info.simulated or self.spad.info.simulated

    def circumstances(self) -> Circumstances:
        """As the devices stand now."""
        settings, spad, optics = self.settings, self.spad.info, self.microscope.conditions()
        channel = self.presets.current()
        sensor = {name: value for name, value in optics.items() if name.startswith("camera")}
        return Circumstances(
            camera_shape=self.camera.info.shape,
            spad_shape=spad.shape,
            bin_width_ns=spad.bin_width_ns,
            period_ns=settings.laser.period_ns,
            calibrated=spad.calibrated,
            optics=optics | {"camera.objective": settings.camera.objective},
            camera=sensor
            | {f"camera.properties.{name}": value for name, value in settings.camera.properties.items()},
            timing={"spad.sync_delay_ns": settings.spad.sync_delay_ns},
            channels=(self._as_listed(channel),) if channel else (),
        )

    def _as_listed(self, channel: Channel) -> Channel:
        return channel.changed(camera_only=self.settings.of_channel(channel.group, channel.name).camera_only)
