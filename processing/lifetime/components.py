"""How many exponentials an image holds: the fewest that fit, since each costs the background precision."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.processing.lifetime.groups import Groups
from flimfuse.processing.lifetime.instrument import SHARED, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.priors import usual_prior
from flimfuse.processing.lifetime.shared import SharedFit, fit_shared
from flimfuse.processing.lifetime.weights import SLOWEST

SLIGHT_MISFIT = 1e-5  # deviance per count, at which the decays are off by 0.3%
_EVIDENCE = 10.0  # the deviance that a richer model must save, beyond 2 for each value that it adds
_SLOW = 0.6  # of the period: a slower component beside others may be stray light
_LEFT = 0.1  # of the misfit without it: a slow component that is really there leaves far less
_OTHER_VALUES = 4  # of the response and the background, which take a bin each
_SPECTRUM = 4  # components, which stand for any smooth spread of lifetimes
_SPLIT = 0.6  # in log lifetime: how far beyond the known components a new one is sought


@dataclass(frozen=True)
class Assumptions:
    """What the caller fixes: the response's place, the fewest and most components, and their lifetimes."""

    align_irf: bool = True
    fewest: int = 1
    most: int = 5
    lifetimes_ns: tuple[float, ...] | None = None


def fitted(pixels: Pixels, sums: np.ndarray, start: Instrument, model: Assumptions) -> tuple[Pixels, bool]:
    """The pixels under the instrument that fits these ``group_sums``, and whether it fits them poorly.

    Components are added for as long as each saves enough deviance. Stray light may then replace the slowest.
    """
    if not len((groups := Groups(sums)).counts):
        return pixels, False
    prior = usual_prior(pixels.sensor, groups, pixels.instrument, model.align_irf, model.lifetimes_ns or ())
    price = _EVIDENCE + 2 * len(groups.counts) + SLIGHT_MISFIT * groups.counts.sum()

    def fit(logs: np.ndarray, stray: bool = False) -> SharedFit:
        values, fractions = np.append(start.values[:SHARED], logs), np.full(len(logs), 1 / len(logs))
        return fit_shared(groups, replace(start, values=values, fractions=fractions), prior, stray)

    # Few bins leave room for few components, beside the response and the background.
    most = max(model.fewest, min(model.most, (int(np.count_nonzero(start.cover)) - _OTHER_VALUES) // 2))
    enough = len(start.fractions) >= model.fewest
    best = plain = fit(start.values[SHARED:] if enough else _spread(start, model.fewest))
    while best.deviance > best.freedom + price / 2 and (count := len(best.instrument.fractions)) < most:
        # Two components can mimic the lifetimes between them, but with a tail that would pass for background.
        richer = fit(_spread(best.instrument, min(max(count + 1, _SPECTRUM * (groups.kinds > 1)), most)))
        if richer.deviance > best.deviance - price * richer.dispersion:
            break
        best = richer
        plain = plain if _mimics_steady_light(best) else best
    # What no decays fit, such as a reflection, must not decide between a slow one and background.
    unexplained = best.deviance - best.freedom > _LEFT * (plain.deviance - plain.freedom)
    if best.dispersion > 1 and unexplained and not _mimics_steady_light(plain):
        best = plain
    logs = best.instrument.values[SHARED:]
    slow = np.count_nonzero(logs[model.fewest :] > math.log(_SLOW * start.binning.period_ns))
    if len(groups.counts) > 1 and (slow or best.poor):
        stray = fit(logs[: len(logs) - slow], stray=True)
        if stray.deviance < (best.deviance + price * best.dispersion * slow if slow else best.deviance / 4):
            best = stray
    return pixels.under(best.instrument), best.poor


def _mimics_steady_light(fit: SharedFit) -> bool:
    return bool(fit.instrument.components_ns.max() > SLOWEST * fit.instrument.binning.span_ns)


def _spread(like: Instrument, count: int) -> np.ndarray:
    """More log lifetimes, over and beyond those of ``like``. Of many, the slowest is split in two."""
    logs, middle = like.values[SHARED:], math.log(like.mean_ns)
    if count == len(logs) + 1 > _SPECTRUM:
        return np.append(logs[:-1], logs[-1] + _SPLIT * np.array([-0.4, 0.2]))
    return np.linspace(max(logs[0], middle - 2) - _SPLIT, min(logs[-1], middle + 1) + _SPLIT / 2, count)
