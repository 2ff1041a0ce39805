"""What a frame takes from other frames: the photons of its neighbours, and the memory of a key frame."""

from typing import NamedTuple

import numpy as np

from flimfuse.core.recipe import Recipe

Memory = dict[str, np.ndarray]
"""What one stage has learnt on the key frames so far. A frame that it does not fit learns afresh."""


class Reach(NamedTuple):
    """How many frames before and after its own a result can pool."""

    back: int
    ahead: int


_REACH = {"live": Reach(30, 0), "best": Reach(30, 30)}


def reach(recipe: Recipe) -> Reach:
    """The published recipe and SRI-Net work on one frame, and take only the memory of a key frame."""
    pools = recipe.pool_frames and recipe.reconstruction != "sri-net"
    return _REACH.get(recipe.preset, Reach(0, 0)) if pools else Reach(0, 0)


def anchored(recipe: Recipe) -> bool:
    """Whether the frames of a fast stream may take their images from an anchor."""
    return recipe.label == "live" and recipe.pool_frames and not recipe.fit_every_frame
