"""Choosing among carriers that fit about equally well, as they do on a specimen that repeats."""

from itertools import combinations, product

import numpy as np

_CONSIDERED = 4096  # combinations
_TIE = 0.15  # in the logarithm of the disagreement
_LENGTH, _ANGLE = 0.03, np.radians(2.5)  # how far real patterns depart from the regular arrangement


def regular_choice(fits: list[np.ndarray], angles: int) -> list[np.ndarray]:
    """From each angle's rows of ``Search.carriers``, those that fit, are alike and are evenly spread."""
    kept = [rows[np.argsort(rows[:, 2])[: int(_CONSIDERED ** (1 / len(fits)))]] for rows in fits]
    choices = np.array(list(product(*kept)))
    cost, picked = np.log(choices[..., 2]).sum(axis=1) / _TIE, (choices[..., :2] @ [1j, 1]).T
    for first, second in combinations(picked, 2):
        turn = np.angle((first / second) ** (2 * angles)) / (2 * angles)
        cost += np.log1p((np.log(np.abs(first / second)) / _LENGTH) ** 2 + (turn / _ANGLE) ** 2)
    return list(choices[np.argmin(cost), :, :2])


def plausible(carriers: list[np.ndarray]) -> bool:
    """Whether these could be one microscope's: about equally long, and no two parallel."""
    ratios = [(first @ [1j, 1]) / (second @ [1j, 1]) for first, second in combinations(carriers, 2)]
    return all(2 / 3 < abs(ratio) < 3 / 2 and abs(ratio.imag) > 0.15 * abs(ratio) for ratio in ratios)
