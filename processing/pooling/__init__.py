"""Adding up the photons of neighbouring frames, carried along the specimen's motion."""

from flimfuse.processing.pooling.snapshot import Counts, Snapshot, describe
from flimfuse.processing.pooling.window import MapPoints, Window, warm_up

__all__ = ["Counts", "MapPoints", "Snapshot", "Window", "describe", "warm_up"]
