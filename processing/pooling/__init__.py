"""Adding up the photons of neighbouring frames, carried along the specimen's motion."""

from flimfuse.processing.pooling.snapshot import Snapshot, describe
from flimfuse.processing.pooling.window import MapPoints, Window, warm_up

__all__ = ["MapPoints", "Snapshot", "Window", "describe", "warm_up"]
