"""What the options of every reconstruction have in common."""

from flimfuse.core.errors import FlimfuseError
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

    @property
    def joins_planes(self) -> bool:
        """Whether the planes of a volume are reconstructed together."""
        return False

    def check_shots(self, name: str, exposures: int | None, planes: bool) -> None:
        if self.exposures and exposures not in (None, self.exposures):
            hint = "" if planes else f" Acquire with --sum {self.exposures}."
            raise FlimfuseError(
                f"{name} needs {self.exposures} camera exposures in a shot, not {exposures}.{hint}"
            )


class TorchOptions(ReconstructionOptions):
    device: str | None = option(None, "The torch device, cpu or cuda. By default, cuda if there is one.")
