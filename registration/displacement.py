"""Flows as coarse fields: reading them, chaining them and reversing them.

A flow is (rows, columns, 2): the move (y, x) at the middle of each block of ``NODE`` × ``NODE`` SPAD pitches.
It is linear between these nodes, and constant beyond them. Lengths are in pitches.
"""

import cv2
import numpy as np

from flimfuse.core.kernels import kernel

NODE = 4
_SLIGHT = 0.1  # pitches; resampling an image would blur it by more


def at_rest(shape: tuple[int, ...]) -> np.ndarray:
    """No motion, over a field of ``shape`` pitches."""
    return np.zeros((-(-shape[0] // NODE), -(-shape[1] // NODE), 2), np.float32)


def composed(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    """One flow after another: u(x) + v(x + u(x))."""
    return first + _read(then, first)


def inverted(flow: np.ndarray) -> np.ndarray:
    """The way back, v(x) = −u(x + v(x)). Each turn shrinks the error by the strain, which is slight."""
    back = -flow
    for _ in range(2):
        back = -_read(flow, back)
    return back


def moved_along(images: list[np.ndarray], flow: np.ndarray, factor: tuple[int, int]) -> list[np.ndarray]:
    """Images with so many pixels to a pitch, each read at x + u(x). What is NaN in one stays where it is."""
    if cv2.norm(flow, cv2.NORM_INF) < _SLIGHT:
        return images
    (height, width), (down, across) = images[0].shape, factor
    offsets = cv2.resize(
        flow[..., ::-1] * np.array([across, down], np.float32), None, fx=NODE * across, fy=NODE * down
    )
    how, moved = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, []
    for image in images:
        read = cv2.remap(image, offsets[:height, :width], None, how, borderMode=cv2.BORDER_REPLICATE)
        moved.append(np.where(np.isnan(read + image), image, read) if np.isnan(image.max()) else read)
    return moved


@kernel
def carry(rows: np.ndarray, columns: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Where a flow takes the points on these rows and columns, as (2, rows, columns)."""
    along = np.empty((2, len(flow), len(columns)), np.float32)
    for j in range(len(columns)):
        left, right, share = _between(columns[j], flow.shape[1])
        for node in range(len(flow)):
            for axis in range(2):
                before, after = flow[node, left, axis], flow[node, right, axis]
                along[axis, node, j] = before + share * (after - before)
    places = np.empty((2, len(rows), len(columns)), np.float32)
    for i in range(len(rows)):
        up, down, share = _between(rows[i], len(flow))
        for j in range(len(columns)):
            places[0, i, j] = rows[i] + along[0, up, j] + share * (along[0, down, j] - along[0, up, j])
        for j in range(len(columns)):
            places[1, i, j] = columns[j] + along[1, up, j] + share * (along[1, down, j] - along[1, up, j])
    return places


@kernel
def _read(flow: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The flow at these ``offsets`` from its nodes."""
    moves = np.empty(offsets.shape, np.float32)
    for i in range(offsets.shape[0]):
        for j in range(offsets.shape[1]):
            y = np.float32(NODE * i + NODE // 2) + offsets[i, j, 0]
            x = np.float32(NODE * j + NODE // 2) + offsets[i, j, 1]
            up, down, lower = _between(y, flow.shape[0])
            left, right, further = _between(x, flow.shape[1])
            for axis in range(2):
                top = flow[up, left, axis] + further * (flow[up, right, axis] - flow[up, left, axis])
                bottom = flow[down, left, axis] + further * (flow[down, right, axis] - flow[down, left, axis])
                moves[i, j, axis] = top + lower * (bottom - top)
    return moves


@kernel
def _between(place: np.float32, nodes: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """The nodes on either side of a place, and the second one's share."""
    at = place * np.float32(1 / NODE) - np.float32(0.5)
    at = min(at, np.float32(nodes - 1)) if at > 0 else np.float32(0)  # which NaN is too
    return np.uint32(at), np.uint32(min(int(at) + 1, nodes - 1)), at - np.floor(at)
