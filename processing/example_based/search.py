"""Nearest neighbours among unit vectors, looked for only in the clusters nearest to each query."""

from dataclasses import dataclass

import numpy as np

from flimfuse.core.kernels import finite_kernel
from flimfuse.core.parallel import in_blocks
from flimfuse.processing.sisifus.compute import scattered

_CLUSTER = 900  # entries in a cluster, on average
_PROBES = 6
_RUN = 64


@dataclass(frozen=True, eq=False)
class Index:
    """``vectors`` sorted by cluster. Cluster c is around ``centres[c]``, and spans ``edges[c : c + 2]``."""

    vectors: np.ndarray
    centres: np.ndarray
    edges: np.ndarray

    def nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the ``count`` largest products with ``vectors``, in falling order, and their rows.

        Only positive products are listed; the places left over hold 0.
        """
        probed = _lists(len(queries), min(_PROBES, len(self.centres)))
        everyone = np.arange(len(queries))
        closeness = queries @ self.centres.T
        _merge(closeness - closeness.min(initial=0) + 1, everyone, 0, *probed)
        found = _lists(len(queries), count)
        for clusters in (probed[1][:, :1], probed[1][:, 1:]):  # the nearest first: it sets the bar high
            order = np.argsort(clusters, axis=None, kind="stable")
            askers = np.split(order // clusters.shape[1], np.bincount(clusters.ravel()).cumsum()[:-1])
            for rows, start, stop in zip(askers, self.edges, self.edges[1:], strict=False):
                _merge(queries[rows] @ self.vectors[start:stop].T, rows, int(start), *found)
        return found


def build_index(vectors: np.ndarray) -> tuple[Index, np.ndarray]:
    """The index of float32 unit vectors by spherical k-means, and the order in which it holds them."""
    sample = vectors[scattered(len(vectors), len(vectors) // 25 + 1)]
    centres = sample[scattered(len(sample), len(vectors) // _CLUSTER + 1)]
    for _ in range(4):
        np.add.at(centres, _clusters(sample, centres), sample)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    clusters = _clusters(vectors, centres)
    order = np.argsort(clusters, kind="stable")
    edges = np.searchsorted(clusters[order], np.arange(len(centres) + 1))
    return Index(vectors[order], centres, edges), order


def _clusters(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    parts = in_blocks(lambda rows: (vectors[rows] @ centres.T).argmax(axis=1), len(vectors), 2048)
    return np.concatenate(parts)


def _lists(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((length, count), np.float32), np.zeros((length, count), np.int64)


@finite_kernel
def _merge(products: np.ndarray, rows: np.ndarray, first: int, best: np.ndarray, labels: np.ndarray) -> None:
    """Insert each row of ``products``, whose columns are labelled from ``first``, into its sorted list."""
    last = best.shape[1] - 1
    for n in range(len(rows)):
        row = rows[n]
        worst = best[row, last]
        for start in range(0, products.shape[1], _RUN):
            run, better = products[n, start : start + _RUN], np.int32(0)
            for column in range(len(run)):  # vectorised, and most runs hold nothing better
                better = np.int32(better | (run[column] > worst))
            for column in range(len(run) if better else 0):
                product, place = run[column], last
                if product > worst:
                    while place and best[row, place - 1] < product:
                        best[row, place], labels[row, place] = best[row, place - 1], labels[row, place - 1]
                        place -= 1
                    best[row, place], labels[row, place] = product, first + start + column
                    worst = best[row, last]
