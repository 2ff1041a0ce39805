"""The changeover in one slice that is lit from the top and the bottom."""

from typing import NamedTuple

import cv2
import numpy as np

from flimfuse.core.kernels import kernel
from flimfuse.processing.bigfuse.clarity import resized

NODES = 128
"""The most columns at which the boundary is found. It is interpolated between them."""

_MOST_ROUNDS, _SETTLED = 8, 0.002
_STIFFNESS = 0.01  # with votes of mean size 1, and lengths as shares of the field
_CAUTION = 1.0  # the vote against a move to the edge of the specimen in one round
_MISMATCH = 20.0  # the rows of votes that a seam between views as far apart as usual costs


class Curve(NamedTuple):
    """The boundary at each node as a share of the height, and how strong the votes are there."""

    heights: np.ndarray
    evidence: np.ndarray


def no_curve(width: int) -> Curve:
    """For a slice that says nothing."""
    return Curve(np.full(min(width, NODES), 0.5, np.float32), np.zeros(min(width, NODES), np.float32))


def find_curve(votes: np.ndarray, apart: np.ndarray, extent: np.ndarray, smoothness: float) -> Curve:
    """The curve w that maximises Σᵢ Σ_{j < wᵢ} A² · vote − Σᵢ D(wᵢ) − μ Σᵢ (wᵢ − wᵢ₋₁)².

    Votes count within the specimen's ``extent``. D is the square of how far ``apart`` the views are at the
    seam, over its local mean. It is least where they are equally damaged, and the seam shows least there.

    The image-formation weight A of a vote for a view is 1 where that view's light enters, ½ at the boundary
    and 0 where it leaves. The first round's weights put the boundary in the middle of the specimen, and each
    later round's follow the last result, until it settles. Strong votes are levelled, so that a ghost cannot
    outshine a larger area of tissue.
    """
    height, width = votes.shape
    nodes, rows = min(width, NODES), np.arange(height, dtype=np.float32)[:, None] + 0.5
    start, stop = extent[:, (2 * np.arange(nodes) + 1) * width // (2 * nodes)]
    inside, present = (rows > start) & (rows < stop), stop > start
    votes = resized(votes, (height, nodes)) * inside
    local = cv2.blur(votes, (3, 5))
    evidence = np.abs(local).sum(axis=0) * present
    if not evidence.any():
        return no_curve(width)
    known = np.flatnonzero(present)
    first, last = (np.interp(range(nodes), known, edge[known]).astype(np.float32) for edge in (start, stop))
    area = float(np.sum(stop - start))
    levelled = votes / (cv2.blur(np.abs(local), (5, 9)) + evidence.sum() / (2 * area))
    levelled *= area / np.abs(cv2.blur(levelled, (3, 5))).sum()
    curve, stiffness = (first + last) / 2, smoothness * _STIFFNESS * nodes**2 / height
    across = cv2.blur(np.pad(apart, ((0, 1), (0, 0)), "edge"), (1, 2), borderType=cv2.BORDER_REPLICATE)
    usual = cv2.blur(resized(apart**2, (height + 1, nodes)), (5, 9))
    mismatch = _MISMATCH * resized(across**2, usual.shape) / (usual + 0.1 * usual.mean() + 1e-12)
    mismatch[[0, -1]], favoured = mismatch.min(axis=0), np.sign(local)  # no seam shows at the field's edge
    for _ in range(_MOST_ROUNDS):
        ahead, before = rows - curve, curve
        along = np.maximum(ahead, 0) / (last - curve).clip(1) + np.minimum(ahead, 0) / (curve - first).clip(1)
        along = along.clip(-1, 1)  # from where the light enters to where it leaves, and 0 at the boundary
        weighted = levelled * np.square(1 - favoured * along) - _CAUTION * along * present
        scores = np.pad(weighted, ((1, 0), (0, 0))).cumsum(axis=0, dtype=float) - mismatch
        curve = best_path(np.ascontiguousarray(scores.T), stiffness).astype(np.float32)
        if np.abs(curve - before).mean() < _SETTLED * height:
            break
    return Curve(curve / height, evidence / height)


@kernel
def best_path(scores: np.ndarray, stiffness: float) -> np.ndarray:
    """The whole numbers w that maximise Σᵢ scores[i, wᵢ] − stiffness · Σᵢ (wᵢ − wᵢ₋₁)², exactly.

    Dynamic programming, made linear in the rows by the upper envelope of parabolas.
    """
    nodes, rows = scores.shape
    came_from = np.empty((nodes, rows), np.int32)
    best, following = scores[0].copy(), np.empty(rows)
    peaks, starts = np.empty(rows, np.int32), np.empty(rows + 1)
    for node in range(1, nodes):
        count = 0
        for row in range(rows):
            crossing = -np.inf
            while count:
                peak = peaks[count - 1]
                crossing = (row + peak + (best[peak] - best[row]) / (stiffness * (row - peak))) / 2
                if crossing > starts[count - 1]:
                    break
                count -= 1
            peaks[count], starts[count] = row, crossing
            count += 1
        starts[count], count = np.inf, 0
        for row in range(rows):
            while starts[count + 1] < row:
                count += 1
            peak = came_from[node, row] = peaks[count]
            following[row] = scores[node, row] + best[peak] - stiffness * (row - peak) ** 2
        best, following = following, best
    path = np.empty(nodes, np.int32)
    path[-1] = best.argmax()
    for node in range(nodes - 1, 0, -1):
        path[node - 1] = came_from[node, path[node]]
    return path
