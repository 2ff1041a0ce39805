"""Shots between which the specimen hardly moved are added pixel by pixel, and carried by their mean flow.

Carrying costs several times as much as adding, and a slow specimen needs it once for each age.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from flimfuse.processing.pooling import cells
from flimfuse.processing.pooling.snapshot import Snapshot
from flimfuse.registration.displacement import carry

TOGETHER = cells.CELL / 2  # pitches between a batch's shots and its first; a cell merges more than that


class Carried(NamedTuple):
    """One of a ``frame``'s shots. A ``move`` and then a ``flow`` take its pixels to their tissue's place."""

    frame: Snapshot
    number: int
    age: int
    move: np.ndarray
    flow: np.ndarray

    def apart(self, other: "Carried") -> float:
        """At most this far apart, along either axis, do a pixel's two samples land."""
        return cv2.norm(self.flow, other.flow, cv2.NORM_INF) + cv2.norm(self.move, other.move, cv2.NORM_INF)


def batched(shots: Iterable[Carried]) -> list[list[Carried]]:
    """Runs of shots with one age and number, each near the run's first."""
    runs: dict[tuple[int, int], list[list[Carried]]] = {}
    for shot in shots:
        batches = runs.setdefault((shot.age, shot.number), [])
        if not batches or shot.apart(batches[-1][0]) > TOGETHER:
            batches.append([])
        batches[-1].append(shot)
    return [batch for batches in runs.values() for batch in batches]


def places_of(batch: list[Carried], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where the pixels on these rows and columns land, as (2, rows, columns)."""
    first, *others = batch
    dy, dx = sum((shot.move for shot in others), first.move) / len(batch)
    return carry(rows + dy, columns + dx, sum((shot.flow for shot in others), first.flow) / len(batch))


def sums_of(batch: list[Carried], index: int) -> np.ndarray:
    """Each pixel's Σw and Σw·value of one map, as (2, rows, columns)."""
    sums = np.zeros((2, *batch[0].frame.light.shape), np.float32)
    for frame, number, *_ in batch:
        cells.weigh(sums, frame.value[index, number], frame.std[index, number], frame.trust[number])
    return sums
