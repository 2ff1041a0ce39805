"""A finer lifetime map from a coarse one alone."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import checked_image, real_array, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.images import block_sums
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.lifetime import fit_lifetime
from flimfuse.processing.sri_flimnet.features import enlarged, features
from flimfuse.processing.sri_flimnet.weight_files import FACTORS, Weights, weight_bytes

MAX_PIXELS = 4096**2
_LEAST_SHARE = 0.5  # of the shortest lifetime, below which no result falls
_SHARED_ERROR = 0.6  # the part of a stated error that neighbours may have in common, as τ-Net's bias is


@dataclass(frozen=True, eq=False)
class Enlarged:
    """Float32 images. ``photons`` shares out each coarse pixel's, and is NaN if there were none to go by."""

    lifetime: np.ndarray
    lifetime_std: np.ndarray
    photons: np.ndarray


def enlarge_lifetime(
    lifetime_or_cube: ArrayLike,
    factor: int = 4,
    *,
    lifetime_std: ArrayLike | None = None,
    photons: ArrayLike | None = None,
    weights: Weights | None = None,
    device: str | None = None,
    progress: Progress = silent,
    **fit_options: Any,
) -> Enlarged:
    """Divide each pixel into ``factor`` × ``factor`` with SRI-Net, which can invent detail.

    A (y, x, bin) cube is first fitted by ``fit_lifetime(cube, **fit_options)``, by default with τ-Net. A
    (y, x) map is in ns, and missing where it is NaN or not positive. Its standard errors and photon counts
    are optional, and both help. Gaps up to four pixels wide are filled; wider ones are NaN in the result.
    ``weights`` is a file from ``train_sri_net``, in place of the shipped one.

    >>> enlarge_lifetime(np.full((8, 6), 2.5), 3).lifetime.shape
    (24, 18)
    """
    given = real_array(lifetime_or_cube, "lifetime map or cube")
    if given.ndim not in (2, 3):
        raise FlimfuseError(f"Give a (y, x) map or a (y, x, bin) cube, not {shape_text(given.shape)}.")
    check_size(given.shape, factor)
    data = weight_bytes(weights, factor)
    if given.ndim == 3:
        if lifetime_std is not None or photons is not None:
            raise FlimfuseError("lifetime_std and photons go with a lifetime map. A cube has its own.")
        fit_options.setdefault("method", default_method(fit_options.get("gate_ns")))
        fit = fit_lifetime(given, progress=progress, **fit_options)
        given, lifetime_std, photons = fit.lifetime, fit.lifetime_std, fit.incident_photons
    elif fit_options:
        raise FlimfuseError(f"{next(iter(fit_options))} does not go with a lifetime map.")
    else:  # other programs mark failed fits so; a photon sum can truly be negative
        given = np.where(given > 0, given, np.nan)
    if not np.isfinite(given).any():
        raise FlimfuseError("No pixel has a lifetime to enlarge.")
    lifetime = checked_image(given, "lifetime map")
    errors, counts = beside(lifetime, lifetime_std, "lifetime_std"), beside(lifetime, photons, "photons")
    return enlarge_map(lifetime, errors, counts, factor, data, device, progress)


def default_method(gate_ns: float | None) -> str:
    """τ-Net, unless the sensor is gated."""
    return "tau-net" if gate_ns is None else "mle"


def check_size(shape: tuple[int, ...], factor: int) -> None:
    """Refuse a factor that has no network, or a result that would be too large."""
    if not isinstance(factor, int | np.integer) or factor not in FACTORS:
        raise FlimfuseError(f"SRI-Net enlarges by a factor of 2, 3 or 4, not {factor!r}.")
    if shape[0] * shape[1] * int(factor) ** 2 > MAX_PIXELS:
        raise FlimfuseError(
            f"{shape_text(shape[:2])} pixels at {factor}× give more than the {MAX_PIXELS:,} allowed."
        )


def beside(lifetime: np.ndarray, values: ArrayLike | None, name: str) -> np.ndarray | None:
    """An optional map that goes with ``lifetime`` and cannot be negative. Infinities become NaN."""
    if values is None:
        return None
    image = real_array(values, f"{name} map").astype(np.float32)
    if image.shape != lifetime.shape:
        raise FlimfuseError(
            f"The {name} map is {shape_text(image.shape)}, and the lifetimes {shape_text(lifetime.shape)}."
        )
    if np.any(image[np.isfinite(lifetime)] < 0):
        raise FlimfuseError(f"The {name} map holds negative values.")
    return np.where(np.isfinite(image), image, np.float32(np.nan))


def enlarge_map(
    values: np.ndarray,
    errors: np.ndarray | None,
    photons: np.ndarray | None,
    factor: int,
    weights: bytes,
    device: str | None,
    progress: Progress,
) -> Enlarged:
    """SRI-Net on checked maps of any quantity, of which NaN is missing."""
    from flimfuse.processing.sri_flimnet.inference import loaded, predict

    network, known = loaded(weights, int(factor), device), np.isfinite(values)
    if not known.any():
        return Enlarged(*np.full((3, *np.multiply(values.shape, factor)), np.nan, np.float32))
    seen = features(values, errors, photons)
    change, log_error, log_light = predict(network, seen.inputs, progress)
    contrast = enlarged(seen.contrast, factor, cv2.INTER_LINEAR)
    fine, error = enlarged(seen.base, factor) + contrast * change, contrast * np.exp(log_error.clip(-30, 30))
    if errors is not None:
        stated = np.where(known, np.nan_to_num(errors), 0)
        error = np.hypot(error, _SHARED_ERROR * _repeated(stated, factor))
    if (least := values[known].min()) > 0:
        fine = np.maximum(fine, _LEAST_SHARE * least)

    # Closing keeps the outline of a dark region, and fills dead pixels and a FLIMera's strips.
    covered = cv2.morphologyEx(known.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    outside = _repeated(covered == 0, factor)
    fine[outside] = error[outside] = np.nan
    light = np.full(fine.shape, np.nan, np.float32)
    if photons is not None and np.any(photons > 0):
        light = np.exp(enlarged(seen.log_photons, factor) + log_light.clip(-30, 30))
        sums = block_sums(light, factor)
        totals = np.where(photons > 0, photons, covered * np.maximum(sums / factor**2 - 1, 0))
        light *= _repeated(totals / sums, factor)
    return Enlarged(fine, error, light)


def _repeated(image: np.ndarray, factor: int) -> np.ndarray:
    return image.repeat(factor, axis=0).repeat(factor, axis=1)
