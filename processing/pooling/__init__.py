"""Adding up the photons of neighbouring frames, carried along the specimen's motion."""

from flimfuse.processing.pooling.frames import Frame, describe
from flimfuse.processing.pooling.window import Points, Window, warm_up

__all__ = ["Frame", "Points", "Window", "describe", "warm_up"]
