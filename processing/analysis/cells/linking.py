"""Which object is which cell: the assignment of least total cost, among near pairs only."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

_CANDIDATES = 5
_AREA_WEIGHT = 0.5  # halving the area costs as much as moving half a radius
_LEVEL_WEIGHT = 4.0  # and so does a change of brightness by a quarter


class Looks(NamedTuple):
    """Centres (y, x), areas, and the logs of the brightness over that of the median cell."""

    centre: np.ndarray
    area: np.ndarray
    level: np.ndarray


def link(cells: Looks, objects: Looks, reach: float) -> dict[int, int]:
    """The object of each cell that has one.

    A link costs (distance / radius)² + a log²(area ratio) + b log²(brightness ratio), and leaving a cell
    without one costs ``reach``².
    """
    count, found = len(cells.area), len(objects.area)
    if not (count and found):
        return {}
    distance, near = KDTree(objects.centre).query(cells.centre, range(1, min(_CANDIDATES, found) + 1))
    own, other = cells.area[:, None], objects.area[near]
    cost = np.pi * distance**2 / np.maximum(own, other) + _AREA_WEIGHT * np.log(other / own) ** 2
    cost += _LEVEL_WEIGHT * (objects.level[near] - cells.level[:, None]) ** 2
    cost = np.column_stack([cost, np.full(count, reach**2)]) + 1  # a cost of 0 would mean no edge
    columns = np.column_stack([near, found + np.arange(count)]).astype(np.int32)
    rows = np.repeat(np.arange(count, dtype=np.int32), columns.shape[1])
    chosen = min_weight_full_bipartite_matching(coo_array((cost.ravel(), (rows, columns.ravel()))).tocsr())
    return {int(cell): int(match) for cell, match in zip(*chosen, strict=True) if match < found}
