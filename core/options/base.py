"""What the options of every reconstruction have in common."""

from flimfuse.core.model import Model, option


class ReconstructionOptions(Model):
    """A reconstruction's own settings: ``[processing.options]`` in the rig file."""

    @property
    def exposures(self) -> int | None:
        """How many camera exposures a shot must have, if it matters."""
        return None

    @property
    def images(self) -> tuple[str, ...]:
        """The images that it makes of the camera's exposures alone, if it can."""
        return ()


class TorchOptions(ReconstructionOptions):
    device: str | None = option(None, "The torch device, cpu or cuda. By default, cuda if there is one.")
