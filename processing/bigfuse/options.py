"""BigFUSE's settings."""

from typing import Literal

from pydantic import Field

from flimfuse.processing.bigfuse.lighting import Side
from flimfuse.processing.method import MethodOptions


class Options(MethodOptions):
    """As the keywords of ``fuse_views``."""

    lit_from: Literal["auto", Side] = "auto"
    feather_px: int | None = Field(None, ge=1, le=8192)
    smoothness: float = Field(1.0, ge=1e-3, le=1e3)

    @property
    def exposures(self) -> int:
        return 2

    @property
    def images(self) -> tuple[str, ...]:
        return ("intensity", "first_share")
