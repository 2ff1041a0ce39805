"""Estimating sinusoidal patterns from the frames."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.core.parallel import in_parallel
from flimfuse.processing.b_sim.bands import Band, BandMatch
from flimfuse.processing.b_sim.fringes import Fringes
from flimfuse.processing.b_sim.search import Search, even_steps, half_pixel

_UNEVEN = 7.0  # in variances
_MOST_UNEVEN = 0.7  # one changed frame, or steady drift, gives 1
_CONSIDERED = 4096  # combinations
_TIE = 0.15  # in the logarithm of the disagreement
_LENGTH, _ANGLE = 0.03, np.radians(2.5)  # how far real patterns depart from the regular arrangement


class _Angle(NamedTuple):
    frames: np.ndarray
    carrier: np.ndarray
    band: Band


def find_fringes(search: Search) -> tuple[Fringes, float]:
    """Each angle's carrier, depth and phases, and the attenuation that goes with them.

    A specimen can hide one angle's fringes, as lines do that cross them. Those frames count as evenly lit.
    """
    options = search.options
    if options.steps < 3:
        raise FlimfuseError(f"Patterns can only be estimated from 3 or more phases, not {options.steps}.")
    angles = _angles(search)
    attenuation = search.attenuation([(angle.band, even_steps(options.steps)) for angle in angles])
    carriers, columns = [], []
    for angle in angles:
        harmonics = _harmonics(search, angle, attenuation)
        deepest = 1.5 if len(harmonics) > 1 else 1.0  # more would be negative light
        for order, values in enumerate(harmonics, 1):
            carriers.append(order * angle.carrier)
            columns.append(np.zeros(options.exposures, complex))
            depth = min(2 * abs(values[0]), deepest)
            columns[-1][angle.frames] = depth * values / abs(values[0]) / half_pixel(carriers[-1])
    return Fringes(np.array(carriers), np.transpose(columns)), attenuation


def _angles(search: Search) -> list[_Angle]:
    """Those that show fringes, which must be most of them."""
    options, even = search.options, even_steps(search.options.steps)
    sets = np.arange(options.exposures).reshape(options.angles, -1)
    fits = in_parallel(search.carriers, sets)
    shown = np.array([len(rows) > 0 for rows in fits])
    if shown.mean() <= 0.5:
        raise _not_found(options, sets[shown.argmin()], "show no fringes above the noise")
    chosen = _regular_choice([rows for rows in fits if len(rows)], options.angles)

    def settled(frames: np.ndarray, rough: np.ndarray) -> _Angle:
        k = search.refined(frames, rough)
        band = search.band(frames, k)
        match = band.match()
        if np.std(match.values / even) >= _MOST_UNEVEN * abs(match.along(even)[0]):
            raise _not_found(options, frames, "differ, but not as fringes that step through one period")
        return _Angle(frames, k, band)

    angles = in_parallel(lambda pair: settled(*pair), zip(sets[shown], chosen, strict=True))
    if not _plausible(chosen):
        raise _not_found(options, sets.ravel(), "do not settle the fringes' directions")
    return angles


def _regular_choice(fits: list[np.ndarray], angles: int) -> list[np.ndarray]:
    """From each angle's rows of ``Search.carriers``, those that fit, are alike and are evenly spread."""
    kept = [rows[np.argsort(rows[:, 2])[: int(_CONSIDERED ** (1 / len(fits)))]] for rows in fits]
    choices = np.array(list(product(*kept)))
    cost, picked = np.log(choices[..., 2]).sum(axis=1) / _TIE, (choices[..., :2] @ [1j, 1]).T
    for first, second in combinations(picked, 2):
        turn = np.angle((first / second) ** (2 * angles)) / (2 * angles)
        cost += np.log1p((np.log(np.abs(first / second)) / _LENGTH) ** 2 + (turn / _ANGLE) ** 2)
    return list(choices[np.argmin(cost), :, :2])


def _plausible(carriers: list[np.ndarray]) -> bool:
    """Whether these could be one microscope's: about equally long, and no two parallel."""
    ratios = [(first @ [1j, 1]) / (second @ [1j, 1]) for first, second in combinations(carriers, 2)]
    return all(2 / 3 < abs(ratio) < 3 / 2 and abs(ratio.imag) > 0.15 * abs(ratio) for ratio in ratios)


def _harmonics(search: Search, angle: _Angle, attenuation: float) -> list[np.ndarray]:
    """Each frame's c at the carrier and, if five phases show it, at twice the carrier."""
    band = angle.band.attenuated(attenuation)
    first = _deepened(band, _on_circle(band.match()))
    if len(first) >= 5:
        twice = (first / np.abs(first)) ** 2
        band = search.band(angle.frames, 2 * angle.carrier, doubled=True).attenuated(attenuation)
        size, error = band.match().along(twice)
        if abs(size) > 4 * error:
            return [first, _deepened(band, size * twice)]
    if search.options.z_step_nm:
        raise _not_found(search.options, angle.frames, "show no second harmonic above the noise")
    return [first]


def _deepened(band: Band, values: np.ndarray) -> np.ndarray:
    """Background makes fringes seem shallower than the detail alone shows them to be."""
    size, error = band.without_haze().match().along(values)
    return values * max(1, size.real - error)


def _on_circle(match: BandMatch) -> np.ndarray:
    """The c of each frame, from c less their mean. Steps count as even unless the data say otherwise."""
    even = even_steps(len(match.values))
    steady = match.along(even)[0] * even
    departure = match.values - steady
    evidence = np.mean(np.abs(departure) ** 2) / match.scatter**2
    points = steady + (1 - 2 / evidence) * departure if evidence > _UNEVEN else steady
    basis = np.column_stack([2 * points.real, 2 * points.imag, np.ones(len(points))])
    x, y, _ = np.linalg.lstsq(basis, np.abs(points) ** 2)[0]
    points = points - complex(x, y)
    return points / np.abs(points) * np.abs(points).mean()


def _not_found(options: SimOptions, frames: np.ndarray, why: str) -> FlimfuseError:
    return FlimfuseError(
        f"The patterns cannot be found: frames {frames[0]} to {frames[-1]} {why}. Check the optics and "
        f"the order ({options.angles} angles of {options.steps} phases, phase fastest), "
        "or supply the patterns."
    )
