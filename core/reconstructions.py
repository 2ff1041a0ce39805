"""What the daemon, the store and the command line know of each reconstruction, without loading it."""

from collections.abc import Mapping
from typing import NamedTuple

from flimfuse.core.options.b_sim import SimOptions
from flimfuse.core.options.base import ReconstructionOptions, TorchOptions
from flimfuse.core.options.bigfuse import FuseOptions
from flimfuse.core.options.example_based import SharpenOptions

_INVENTS = "This method learns from examples, so it can invent detail that the specimen does not have."


class Traits(NamedTuple):
    """``files`` are those that it takes from users, with their help.

    A reconstruction that ``sharpens`` works on the camera's raw exposures.
    """

    package: str
    options: type[ReconstructionOptions] = ReconstructionOptions
    files: Mapping[str, str] = {}
    sharpens: bool = False
    caveat: str | None = None


RECONSTRUCTIONS = {
    "sisifus": Traits("sisifus"),
    "sri-net": Traits(
        "sri_flimnet",
        TorchOptions,
        {
            "weights": "Your own, from `flimfuse train-sri-net`.",
            "photons": "Photons in each pixel of a lifetime map.",
        },
        caveat=_INVENTS,
    ),
    "example-based": Traits(
        "example_based",
        SharpenOptions,
        {
            "library_blurred": "Your own examples: an image or a stack from the same microscope.",
            "library_sharp": "The same fields, sharp, on a grid a whole factor finer.",
        },
        sharpens=True,
        caveat=_INVENTS,
    ),
    "b-sim": Traits(
        "b_sim",
        SimOptions,
        {
            "patterns": "The patterns, on a grid twice as fine. Estimated if absent.",
            "psf": "A measured PSF, in place of the Airy disc.",
        },
        sharpens=True,
    ),
    "bigfuse": Traits("bigfuse", FuseOptions, sharpens=True),
}
