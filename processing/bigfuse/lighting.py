"""From which side each view is lit."""

import numpy as np

from flimfuse.core.options.bigfuse import Side

SIDES: tuple[Side, ...] = ("top", "bottom", "left", "right")


def upright(image: np.ndarray, side: Side) -> np.ndarray:
    """A view of ``image`` in which the light runs along the columns."""
    return image.T if side in ("left", "right") else image


def reversed_views(side: Side) -> bool:
    """Whether it is the second view that is lit from the first row or column."""
    return side in ("bottom", "right")


def support(proof: np.ndarray, agreement: float) -> np.ndarray:
    """For each of ``SIDES``, by how much a straight cut agrees with ``proof`` better than either view alone.

    The top is the expected side, so it has a lead. That grows with the views' ``agreement``: where they
    are equally clear, only chance and ghosts tell them apart.
    """
    profiles = [sign * proof.mean(axis=axis, dtype=float) for axis in (1, 0) for sign in (1, -1)]
    sums = [np.cumsum(profile) / len(profile) for profile in profiles]
    gains = np.array([2 * (above.max() - max(above[-1], 0)) for above in sums]).clip(0)
    gains[0] += 0.5 * gains[0] + 0.1 * agreement + 0.025
    return gains
