"""How long a page rests after each answer while frames stream, which bounds its share of the processors."""

import time
from collections.abc import Callable

from flimfuse.core.parallel import THREADS

# Shares of the whole machine: while the workers keep up, and while they are behind. A page asks for the
# picture and at most six panels, so it then takes no more than 6% of what the workers could use.
_SHARES = {"picture": (0.5, 0.03), "cells": (0.25, 0.005)}
_PANEL_SHARES = 0.05, 0.005
_LONGEST_RESTS_S = 2.0, 30.0  # the first answer loads the fit, and says little of the next


def clock_of(request: str) -> Callable[[], float]:
    """A refit runs on all threads, and the rest on one."""
    return time.thread_time if request in ("picture", "load") else time.process_time


def rest_s(request: str, worked_s: float, behind: bool) -> float:
    cores = THREADS * _SHARES.get(request, _PANEL_SHARES)[behind]
    return min(worked_s * max(1 / cores - 1, 0), _LONGEST_RESTS_S[behind])
