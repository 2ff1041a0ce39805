"""Sum-product belief propagation on a pairwise Markov random field."""

import numpy as np

from flimfuse.core.kernels import finite_kernel


def beliefs(evidence: np.ndarray, edges: np.ndarray, tables: np.ndarray, *, rounds: int = 4) -> np.ndarray:
    """Each node's marginal under P(x) ∝ Π_i evidence[i, x_i] · Π_e tables[e, x_i, x_j], (i, j) = edges[e].

    The message from i to j is m_ij(x') = Σ_x table(x, x') · evidence_i(x) · Π_(k≠j) m_ki(x). A round sweeps
    the edges forwards and then backwards. The result is exact on a tree after enough rounds, and approximate
    where there are loops. Tables must be positive and finite.

    >>> evidence, alike = np.float32([[3, 1], [1, 1]]), np.float32([[[9, 1], [1, 9]]])
    >>> beliefs(evidence, np.array([[0, 1]]), alike)[1].round(2)
    array([0.7, 0.3], dtype=float32)
    """
    product = np.array(evidence, np.float32)
    messages = np.ones((len(edges), 2, evidence.shape[1]), np.float32)
    _sweep(product, edges, tables, messages, np.empty_like(messages, shape=(2, evidence.shape[1])), rounds)
    return product / product.sum(axis=1, keepdims=True)


@finite_kernel
def _sweep(
    product: np.ndarray,
    edges: np.ndarray,
    tables: np.ndarray,
    messages: np.ndarray,
    room: np.ndarray,
    rounds: int,
) -> None:
    """``product`` is evidence times incoming messages; ``messages[e, end]`` go to ``edges[e, end]``."""
    labels, count = product.shape[1], len(edges)
    for sweep in range(2 * rounds):
        end = 1 - sweep % 2
        for step in range(count):
            edge = step if end else count - 1 - step
            source, target = edges[edge, 1 - end], edges[edge, end]
            for a in range(labels):
                room[0, a], room[1, a] = product[source, a] / messages[edge, 1 - end, a], 0
            total = np.float32(0)
            for a in range(labels):
                for b in range(labels):
                    room[1, a] += room[0, b] * (tables[edge, b, a] if end else tables[edge, a, b])
                total += room[1, a]
            for a in range(labels):
                message = room[1, a] * np.float32(labels) / total
                product[target, a] *= message / messages[edge, end, a]
                messages[edge, end, a] = message
