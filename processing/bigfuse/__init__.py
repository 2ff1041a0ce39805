"""BigFUSE: joining two light-sheet views that are lit from opposite sides."""

from flimfuse.processing.bigfuse.fusion import Fusion, fuse_views

__all__ = ["Fusion", "fuse_views"]
