"""The lifetime fit from end to end."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.checks import checked_counts, checked_timing
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import in_blocks
from flimfuse.core.progress import Progress, silent
from flimfuse.core.stream import Memory
from flimfuse.core.threads import one_blas_thread
from flimfuse.processing.lifetime import double, linear, scoring
from flimfuse.processing.lifetime.gated import fit_gated
from flimfuse.processing.lifetime.pooled_pair import fit_pair
from flimfuse.processing.lifetime.response import measured_response
from flimfuse.processing.lifetime.result import LifetimeFit, Maps
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.single import BLOCK, fit_single, maximum_likelihood

_METHODS: dict[str, tuple[Callable[..., Maps], tuple[str, ...]]] = {
    "mle": (maximum_likelihood, ("lifetime",)),
    "biexp": (double.own_lifetimes, double.NAMES),
    "global": (double.shared_lifetimes, double.NAMES),
    "phasor": (linear.phasor, ("lifetime", "modulation_lifetime", "phasor_g", "phasor_s")),
    "com": (linear.centre_of_mass, ("lifetime",)),
    "lsq": (linear.least_squares, ("lifetime",)),
    "tau-net": (lambda instrument, found, net: net.maps(instrument, found), ("lifetime",)),
}
METHODS = tuple(_METHODS)


def method_maps(method: str) -> tuple[str, ...]:
    """The names of the maps that a method gives, starting with ``lifetime``."""
    if method not in METHODS:
        raise FlimfuseError(f"There is no fit method {method!r}; choose from {', '.join(METHODS)}.")
    return _METHODS[method][1]


def fit_lifetime(
    counts: ArrayLike,
    *,
    bin_width_ns: float | None = None,
    period_ns: float | None = None,
    irf: ArrayLike | None = None,
    method: str = "mle",
    irf_bin_width_ns: float | None = None,
    exclude_bins: Sequence[tuple[int, int]] = (),
    calibration: SpadCalibration | None = None,
    exposure_ms: float = math.nan,
    readouts: int | None = None,
    gate_ns: float | None = None,
    align_irf: bool = True,
    lifetimes_ns: tuple[float, float] | None = None,
    donor_lifetime_ns: float | None = None,
    memory: Memory | None = None,
    learn: bool = True,
    progress: Progress = silent,
) -> LifetimeFit:
    """Fit the decay in each pixel of ``counts``, whose last axis is time. A pixel with no signal is NaN.

    Counts are Poisson about a · (exp(-t / τ) convolved with the IRF and summed over all earlier pulses) + b.
    The background b and the IRF's delay are found from all pixels together. The result depends on the
    arguments alone.

    ``irf`` is a histogram that starts with the cube's bins and is as wide as they are, or
    ``irf_bin_width_ns``. Without it the response is the calibration's, or is estimated. ``align_irf=False``
    trusts a known response's place and width. ``exclude_bins`` lists inclusive (first, last) ranges.
    ``exposure_ms`` scales a calibration's dark counts, and ``readouts`` sets the pile-up. Of the
    two-exponential methods, ``global`` takes fixed ``lifetimes_ns``, and both take the ``donor_lifetime_ns``
    of the FRET efficiency (else the long lifetime).
    ``tau-net`` gives the amplitude-weighted lifetime, from a network that is trained on first use and cached.
    ``gate_ns`` is the width of a gated sensor's gates, whose step is then ``bin_width_ns``.
    ``memory`` is a dictionary in which a stream keeps the background and response from one cube to the next;
    all its calls must have the same other arguments.

    >>> decay = np.rint(900 * np.exp(-((np.arange(250) - 20) % 250) * 0.05 / 2.0))
    >>> round(float(fit_lifetime(decay, bin_width_ns=0.05, period_ns=12.5).lifetime), 1)
    2.0
    """
    names, estimate = method_maps(method), _METHODS[method][0]
    step, period = checked_timing(bin_width_ns, period_ns)
    _check_pair(method, lifetimes_ns, donor_lifetime_ns)
    cube, response = checked_counts(counts), None
    if gate_ns is not None:
        if method != "mle" or irf is not None or calibration is not None or len(exclude_bins):
            raise FlimfuseError("Gated data is fitted by 'mle', with no IRF, calibration or excluded bins.")
        return fit_gated(cube, step, period, gate_ns)
    if calibration is not None:
        if not isinstance(calibration, SpadCalibration):
            raise FlimfuseError(
                "calibration must be a SpadCalibration; SpadCalibration.load reads one from a file."
            )
        calibration.check(cube.shape, step, period)
        response = calibration.response
    if irf is not None:
        response = measured_response(irf, step if irf_bin_width_ns is None else irf_bin_width_ns, period)
    elif irf_bin_width_ns is not None:
        raise FlimfuseError("irf_bin_width_ns is given, but no irf.")
    sensor = Sensor(cube, step, period, exclude_bins, calibration, exposure_ms, readouts)
    memory = memory if learn or memory is None else dict(memory)
    single = fit_single(
        sensor, response, align_irf, method != "mle", {} if memory is None else memory, progress
    )

    out = np.full((5 + 2 * len(names), sensor.size), np.nan, np.float32)
    out[:2], response = 0, None
    if single is not None and single.usable.any():
        instrument, response = single.instrument, single.instrument.response
        if names == double.NAMES:
            signal = single.found[single.usable]
            pair = fit_pair(instrument, signal, align_irf, lifetimes_ns)
            if method == "biexp":
                pair = double.with_own_background(instrument, signal, pair)
            estimate, response = partial(estimate, pair=pair, donor_ns=donor_lifetime_ns), pair.response
        elif method == "tau-net":
            from flimfuse.processing.sri_flimnet.tau_net import TauNet  # which builds on this package

            net = TauNet(single, align_irf, progress)
            estimate, response = partial(estimate, net=net), net.response

        def work(part: slice) -> None:
            found, photons, usable = single.found[part], single.photons[part], single.usable[part]
            maps, pixels = estimate(instrument, found), single.lit[part][usable]
            layers = [photons, photons / sensor.kept[single.lit[part]], found.fits[:, scoring.CHI_SQUARE]]
            layers += [found.fits[:, scoring.BACKGROUND], found.delays_ns + found.fits[:, scoring.DELAY]]
            for image, layer in zip(
                out, layers + [half for name in names for half in maps[name]], strict=True
            ):
                image[pixels] = layer[usable]

        block = {"mle": 2 * BLOCK, "tau-net": BLOCK // 2}.get(method, BLOCK // 4)
        with one_blas_thread():
            in_blocks(work, len(single.lit), block)
    progress("Fitting lifetimes", 1.0)
    photons, incident, chi_square, background, skew, *rest = (row.reshape(sensor.shape) for row in out)
    maps = {name: (rest[2 * i], rest[2 * i + 1]) for i, name in enumerate(names)}
    return LifetimeFit(maps, photons, incident, chi_square, background, skew, response)


def _check_pair(method: str, lifetimes_ns: tuple[float, float] | None, donor_ns: float | None) -> None:
    if lifetimes_ns is not None:
        if method != "global":
            raise FlimfuseError("Only the method 'global' takes lifetimes_ns.")
        if np.shape(lifetimes_ns) != (2,) or not 0 < lifetimes_ns[0] < lifetimes_ns[1] < math.inf:
            raise FlimfuseError(f"lifetimes_ns must be a short and a long lifetime, not {lifetimes_ns}.")
    if donor_ns is not None:
        if method_maps(method) != double.NAMES:
            raise FlimfuseError("Only the methods 'biexp' and 'global' take donor_lifetime_ns.")
        if not 0 < donor_ns < math.inf:
            raise FlimfuseError(f"donor_lifetime_ns must be a time in nanoseconds, not {donor_ns:g}.")


def warm_up(method: str = "mle") -> None:
    """Compile, or load from the cache, every kernel that a fit by this method can need."""
    rng = np.random.default_rng(0)
    ages = (np.arange(64) - rng.integers(4, 14, (8, 8, 1))) % 64  # skewed pixels take the longest path
    fit_lifetime(rng.poisson(99 * np.exp(-ages / 12)), bin_width_ns=0.2, period_ns=12.8, method=method)
