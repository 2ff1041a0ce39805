"""What a stream learns on its key frames, and which frames use it.

A prior is a function of its key frame, and the key frame of a frame's number, so no result depends on timing.
"""

import numpy as np

from flimfuse.core.settings import Recipe

Memory = dict[str, np.ndarray]
"""One stage's part of a prior. The stage uses it if it fits the frame, and otherwise learns it afresh."""

_SHORTEST_RUN = 10


def key_spacing(interval_s: float | None, recipe: Recipe) -> int | None:
    """The frames from one key frame to the next: a second's worth. None if every frame stands alone."""
    spacing = round(1 / interval_s) if interval_s and recipe.label == "live" else 0
    return spacing if spacing >= _SHORTEST_RUN else None


def key_frame(index: int, spacing: int | None) -> int | None:
    """The frame whose prior this one uses. It lies a little way back, so that it is done in time."""
    if not spacing or index % spacing == 0 or index < spacing // 3:
        return None
    return (index - spacing // 3) // spacing * spacing
