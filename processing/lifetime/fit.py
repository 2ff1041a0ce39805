"""The lifetime fit from end to end."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.calibration import SpadCalibration
from flimfuse.core.checks import checked_counts, checked_mask, checked_timing
from flimfuse.core.decay import Response
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.core.stream import Memory
from flimfuse.core.threads import one_blas_thread
from flimfuse.processing.lifetime import double, linear
from flimfuse.processing.lifetime.components import Assumptions
from flimfuse.processing.lifetime.memory import read_pixels
from flimfuse.processing.lifetime.quality import PooledDecay
from flimfuse.processing.lifetime.refusals import refuse_clipped
from flimfuse.processing.lifetime.response import measured_response
from flimfuse.processing.lifetime.result import Estimates, LifetimeFit
from flimfuse.processing.lifetime.sensor import Sensor
from flimfuse.processing.lifetime.single import SingleFit
from flimfuse.processing.lifetime.window import included_bins

_MAPS = {
    "mle": ("lifetime",),
    "biexp": double.NAMES,
    "global": double.NAMES,
    "phasor": linear.PHASOR_MAPS,
    "com": ("lifetime",),
    "lsq": ("lifetime",),
    "tau-net": ("lifetime",),
}
METHODS = tuple(_MAPS)
_FEWEST_GATES = 6  # one for each value that is fitted to them


def method_maps(method: str) -> tuple[str, ...]:
    """The names of the maps that a method gives, starting with ``lifetime``."""
    if method not in METHODS:
        raise FlimfuseError(f"There is no fit method {method!r}; choose from {', '.join(METHODS)}.")
    return _MAPS[method]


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
    reverse_time: bool = False,
    lifetimes_ns: tuple[float, float] | None = None,
    donor_lifetime_ns: float | None = None,
    mask: ArrayLike | None = None,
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
    ``reverse_time`` is for a cube whose last bin is the earliest. The IRF is reversed with it, and
    ``exclude_bins`` count as the cube is given.
    Pixels where ``mask`` is 0 are NaN, and have no say in the background or the response.
    ``memory`` is a dictionary in which a stream keeps what its cubes share; all its calls must have the same
    other arguments. With ``learn`` the cube's evidence is added to it. Without, it is only read.

    Raises ``UnfitData`` for reversed time, several pulses in a period, clipped counts or a dye as the IRF.

    >>> decay = np.rint(900 * np.exp(-((np.arange(250) - 20) % 250) * 0.05 / 2.0))
    >>> round(float(fit_lifetime(decay, bin_width_ns=0.05, period_ns=12.5).lifetime), 1)
    2.0
    """
    names, (step, period) = method_maps(method), checked_timing(bin_width_ns, period_ns)
    _check_pair(method, lifetimes_ns, donor_lifetime_ns)
    cube, response = checked_counts(counts), None
    if gate_ns is not None:
        if method != "mle" or irf is not None or calibration is not None:
            raise FlimfuseError("Gated data is fitted by 'mle', with no IRF or calibration.")
        if not 0 < gate_ns < 0.9 * period or cube.shape[-1] < _FEWEST_GATES:
            raise FlimfuseError(
                f"Gates of {gate_ns:g} ns must be shorter than the laser period, "
                f"and there must be at least {_FEWEST_GATES} of them."
            )
    if calibration is not None:
        if not isinstance(calibration, SpadCalibration):
            raise FlimfuseError(
                "calibration must be a SpadCalibration; SpadCalibration.load reads one from a file."
            )
        calibration.check(cube.shape, step, period)
        response = calibration.response
    if irf is not None:
        irf_step = step if irf_bin_width_ns is None else irf_bin_width_ns
        response = measured_response(irf, irf_step, period)
        if reverse_time:
            end = response.start_ns + irf_step * len(response.weights)
            response = Response(response.weights[::-1], irf_step, step * cube.shape[-1] - end)
    elif irf_bin_width_ns is not None:
        raise FlimfuseError("irf_bin_width_ns is given, but no irf.")
    wanted = checked_mask(mask, cube.shape[:-1])
    cube = cube if mask is None else cube * wanted[..., None]
    included = included_bins(cube.shape[-1], exclude_bins)
    if reverse_time:
        cube, included = np.ascontiguousarray(cube[..., ::-1]), included[::-1]

    progress("Fitting the response and background", 0.0)
    sensor = Sensor(cube, step, period, included, calibration, exposure_ms, readouts, gate_ns or 0.0)
    sensor.working &= wanted.ravel()
    refuse_clipped(sensor)
    components = {"global": (2, 2), "biexp": (2, Assumptions.most)}.get(method, (1, Assumptions.most))
    model = Assumptions(align_irf, *components, None if lifetimes_ns is None else tuple(lifetimes_ns))
    learning = learn and memory is not None
    with one_blas_thread():
        found = read_pixels(sensor, response, model, {} if memory is None else memory, learning)
        single = found and SingleFit(found[0], found[1].quality["fit_misfit"])
        if found and single and single.usable.any():
            fit = _result(single, _estimate(method, single, donor_lifetime_ns, progress), found[1])
        else:
            fit = _blank(sensor.shape, names)
    progress("Fitting lifetimes", 1.0)
    return fit


def _estimate(method: str, single: SingleFit, donor_ns: float | None, progress: Progress) -> Estimates:
    match method:
        case "biexp":
            return double.own_lifetimes(single, donor_ns)
        case "global":
            return double.shared_lifetimes(single, donor_ns)
        case "phasor":
            return linear.phasor(single)
        case "com":
            return linear.centre_of_mass(single)
        case "lsq":
            return linear.least_squares(single)
        case "tau-net":
            from flimfuse.processing.sri_flimnet import tau_net  # which builds on this package

            return tau_net.network_lifetime(single, progress)
    return {"lifetime": single.lifetime}


def _result(single: SingleFit, maps: Estimates, pooled: PooledDecay) -> LifetimeFit:
    pixels, sensor = single.pixels, single.pixels.sensor
    blank = np.where(single.usable, np.float32(0), np.float32(np.nan))

    def image(values: np.ndarray) -> np.ndarray:
        return (values.astype(np.float32, copy=False) + blank).reshape(sensor.shape)

    # Photons outside the merged bins count too.
    photons = single.photons * single.usable * sensor.totals / np.maximum(pixels.survey.counts, 1e-6)
    chi_square = float(photons @ single.chi_square / photons.sum())
    return LifetimeFit(
        maps={name: (image(value), image(error)) for name, (value, error, _) in maps.items()},
        photons=photons.reshape(sensor.shape),
        incident_photons=(photons / sensor.kept).reshape(sensor.shape),
        chi_square=image(single.chi_square),
        background=image(np.maximum(pixels.background.level, 0)),
        skew_ns=image(single.delays_ns),
        response=pixels.instrument.response,
        mean_lifetime=(image(single.mean_lifetime[0]), image(single.mean_lifetime[1])),
        shared_std=image(single.mean_lifetime[2]),
        shared_errors={name: image(shared) for name, (_, _, shared) in maps.items()},
        quality=pooled.quality | {"pixel_chi_square": chi_square},
        decay=pooled.curve,
    )


def _blank(shape: tuple[int, ...], names: tuple[str, ...]) -> LifetimeFit:
    def nan() -> np.ndarray:
        return np.full(shape, np.nan, np.float32)

    maps, (photons, incident) = {name: (nan(), nan()) for name in names}, np.zeros((2, *shape), np.float32)
    shared = {name: nan() for name in names}
    return LifetimeFit(maps, photons, incident, nan(), nan(), nan(), None, (nan(), nan()), nan(), shared, {})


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
    """Compile, or load from the cache, the kernels that this method needs for a stream's counts."""
    decay = np.rint(99 * np.exp(-((np.arange(64) - 8) % 64) / 12))
    for counts in (decay.astype(np.uint8), decay.astype(np.uint16)):
        fit_lifetime(counts, bin_width_ns=0.2, period_ns=12.8, method=method)
