"""How many exponentials an image holds: the fewest that fit, since each costs the background precision."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flimfuse.processing.lifetime.groups import Groups
from flimfuse.processing.lifetime.instrument import SHARED, Instrument
from flimfuse.processing.lifetime.pixels import Pixels
from flimfuse.processing.lifetime.priors import Prior, usual_prior
from flimfuse.processing.lifetime.shared import SharedFit, fit_shared

SLIGHT_MISFIT = 1e-5  # deviance per count, at which the decays are off by 0.3%
_EVIDENCE = 10.0  # the deviance that a richer model must save, beyond 2 for each value that it adds
_SLOW = 0.6  # of the period: a slower component beside others may be stray light
_SPLIT = 0.6  # in log lifetime: how far beyond the known components a new one is sought


@dataclass(frozen=True)
class Assumptions:
    """What the caller fixes: the response's place, the fewest and most components, and their lifetimes."""

    align_irf: bool = True
    fewest: int = 1
    most: int = 5
    lifetimes_ns: tuple[float, ...] | None = None

    def prior(self, pixels: Pixels, groups: Groups) -> Prior:
        return usual_prior(pixels.sensor, groups, pixels.instrument, self.align_irf, self.lifetimes_ns or ())


def simplest_fit(groups: Groups, start: Instrument, prior: Prior, model: Assumptions) -> SharedFit:
    """Add components for as long as each saves enough deviance. Stray light may then replace the slowest."""
    price = _EVIDENCE + 2 * len(groups.counts) + SLIGHT_MISFIT * groups.counts.sum()
    count = int(np.clip(len(start.fractions), model.fewest, model.most))
    best = fit_shared(groups, with_components(start, start, count), prior)
    while best.deviance > best.freedom + price / 2 and (count := count + 1) <= model.most:
        richer = fit_shared(groups, with_components(start, best.instrument, count), prior)
        if richer.deviance > best.deviance - price * richer.dispersion:
            break
        best = richer
    found = best.instrument
    slow = np.count_nonzero(found.components_ns[model.fewest :] > _SLOW * start.binning.period_ns)
    if len(groups.counts) == 1 or not (slow or best.poor):
        return best
    faster = replace(found, values=found.values[: len(found.values) - slow])
    stray = fit_shared(groups, with_components(start, faster, len(found.fractions) - slow), prior, stray=True)
    worth = best.deviance + price * best.dispersion * slow if slow else best.deviance / 4
    return stray if stray.deviance < worth else best


def with_components(start: Instrument, like: Instrument, count: int) -> Instrument:
    """The start, with so many lifetimes: those of ``like``, or more or fewer spread over and beyond them."""
    logs = like.values[SHARED:]
    if count != len(logs):
        middle = math.log(like.mean_ns)
        ends = max(logs[0], middle - 2) - _SPLIT, min(logs[-1], middle + 1) + _SPLIT / 2
        logs = np.linspace(*ends, count) if count > 1 else np.array([middle])
    return replace(start, values=np.append(start.values[:SHARED], logs), fractions=np.full(count, 1 / count))
