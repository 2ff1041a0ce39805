"""What the daemon and the store know of each reconstruction, without loading it."""

from typing import NamedTuple

_INVENTS = "This method learns from examples, so it can invent detail that the specimen does not have."


class Traits(NamedTuple):
    """A reconstruction that ``sharpens`` works on the camera's raw exposures."""

    package: str
    sharpens: bool = False
    caveat: str | None = None


RECONSTRUCTIONS = {
    "sisifus": Traits("sisifus"),
    "sri-net": Traits("sri_flimnet", caveat=_INVENTS),
    "example-based": Traits("example_based", sharpens=True, caveat=_INVENTS),
    "b-sim": Traits("b_sim", sharpens=True),
    "bigfuse": Traits("bigfuse", sharpens=True),
}
