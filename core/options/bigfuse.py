"""BigFUSE's options."""

from typing import Literal

from flimfuse.core.model import option
from flimfuse.core.options.base import ReconstructionOptions

Side = Literal["top", "bottom", "left", "right"]
"""Where the first view's light enters. The second view's enters opposite."""


class FuseOptions(ReconstructionOptions):
    """As the keywords of ``fuse_views``."""

    lit_from: Literal["auto", Side] = option(
        "auto", "Where the first view's light enters: top, bottom, left, right or auto."
    )
    feather_px: int | None = option(
        None, "Width of the seam. By default a 64th of the field, and at least 2.", ge=1, le=8192
    )
    smoothness: float = option(1.0, "Above 1 for a flatter boundary.", ge=1e-3, le=1e3)

    @property
    def exposures(self) -> int:
        return 2

    @property
    def images(self) -> tuple[str, ...]:
        return ("intensity", "first_share")

    @property
    def joins_planes(self) -> bool:
        return True
