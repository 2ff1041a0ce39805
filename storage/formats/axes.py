"""Which axis of a saved cube is time."""

import numpy as np

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset


def bins_last(counts: np.ndarray, dataset: Dataset, axes: str | None, source: str) -> np.ndarray:
    """``counts`` as (y, x, bin).

    ``axes`` such as ``"hyx"`` settles the order, and so does a format that fixes it. Otherwise arrays are
    (y, x, bin) unless the counts contradict that, and a stack of pages must show a decay along one end only.
    """
    if dataset.bin_axis is not None and axes is None:
        counts = np.moveaxis(counts, dataset.bin_axis, -1)
        return counts if counts.ndim == 3 else np.squeeze(counts)
    counts = counts if counts.ndim == 3 else np.squeeze(counts)
    order = (axes or bin_order(counts, dataset, source)).lower().replace("t", "h")
    if sorted(order) != ["h", "x", "y"]:
        raise FlimfuseError(f"axes must order y, x and h (the time bins), such as 'hyx', not {axes!r}.")
    return counts.transpose([order.index(axis) for axis in "yxh"])


def bin_order(counts: np.ndarray, dataset: Dataset, source: str) -> str:
    """``"hyx"`` or ``"yxh"``, as the counts show."""
    tables = (
        counts.sum(axis=2, dtype=float),
        counts.sum(axis=0, dtype=float).T,
    )  # each end against the middle axis
    first, last = (_decays(table.sum(axis=1)) for table in tables)
    if first and last:  # a decay looks alike all over the image, and a bright edge seldom does
        misfit = [_misfit(table) for table in tables]
        first, last = misfit[0] < 4 * misfit[1], misfit[1] < 4 * misfit[0]
    if dataset.paged and first != last:
        return "hyx" if first else "yxh"
    if not dataset.paged and (last or not first):
        return "yxh"
    raise FlimfuseError(
        f"It is not clear which axis of {source} ({shape_text(counts.shape)}) holds the time bins. "
        "Give the axes (--axes): 'hyx' if they come first, or 'yxh' if they come last."
    )


def _decays(profile: np.ndarray) -> bool:
    """Whether a profile, taken as periodic, has one clear peak with a quick rise and a slow fall."""
    lit = np.flatnonzero(profile > 0.002 * profile.max())
    if len(lit) < 4:
        return False
    profile = profile[lit[0] : lit[-1] + 1]
    coarse = np.array([part.mean() for part in np.array_split(profile, min(len(profile), 32))])
    steps, span = np.diff(coarse, append=coarse[0]), np.ptp(coarse)
    one_peak = np.abs(steps).sum() < 2.4 * span
    return bool(
        one_peak and span > 0.4 * coarse.max() and (steps < 0).sum() >= 1.5 * (steps > 0.02 * span).sum()
    )


def _misfit(table: np.ndarray) -> float:
    """How far a table, in 8×8 blocks, is from the product of its two margins."""
    for axis in (0, 1):
        table = np.add.reduceat(table, np.unique(np.arange(8) * table.shape[axis] // 8), axis=axis)
    shares = table / table.sum()
    return float(np.abs(shares - np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum()) + 0.005
