"""The paper's decimation experiment: keep one lifetime pixel in k×k, upsample, and score against the rest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter

from flimfuse.core.checks import checked_image, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.lifetime_maps import lifetimes_ns
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.sisifus import interpolate, upsample

SSIM_WINDOW = 25
BASELINE = "bilinear"


@dataclass(frozen=True)
class Scores:
    """How close an image is to its reference: PSNR in dB, SSIM, and rms error in the images' units."""

    psnr: float
    ssim: float
    rms: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One experiment. ``images`` and ``scores`` are keyed by method, with ``"bilinear"`` first."""

    intensity: np.ndarray
    reference: np.ndarray
    samples: np.ndarray
    limits: tuple[float, float]
    images: dict[str, np.ndarray]
    scores: dict[str, Scores]


def score(image: ArrayLike, reference: ArrayLike, limits: tuple[float, float]) -> Scores:
    """Compare two images, both clipped to ``limits``, wherever the reference is finite.

    PSNR = 20·log10(range / rms error). SSIM is that of Wang et al. (2004) in a uniform 25×25 window, or
    the largest that fits. A NaN in ``image`` where the reference is finite makes every score NaN.
    """
    low, high = _checked_limits(limits)
    truth = checked_image(reference, "reference").astype(np.float64).clip(low, high)
    found = np.asarray(image, np.float64).clip(low, high)
    _check_shape(found, "image", truth)
    known = np.isfinite(truth)
    rms = float(np.sqrt(np.mean((found - truth)[known] ** 2)))
    with np.errstate(divide="ignore"):
        psnr = float(20 * np.log10(np.divide(high - low, rms)))
    return Scores(psnr, np.nan if np.isnan(rms) else _ssim(found, truth, known, high - low), rms)


def evaluate(
    intensity: ArrayLike,
    lifetime: ArrayLike,
    factor: int,
    lifetime_std: ArrayLike | None = None,
    *,
    presets: tuple[str, ...] = ("best",),
    limits: tuple[float, float] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Upsample every ``factor``-th pixel of a full-resolution lifetime image, and score each method.

    The samples are clipped to ``limits``, by default the image's 1st and 99th percentiles. Rows and
    columns beyond a whole multiple of the factor are cropped. NaN and zero pixels count as missing.
    """
    guide, reference = checked_image(intensity, "intensity image"), checked_image(lifetime, "lifetime image")
    _check_shape(guide, "intensity image", reference)
    reference = lifetimes_ns(reference)
    if not isinstance(factor, int | np.integer) or not 2 <= factor <= min(reference.shape) // 2:
        raise FlimfuseError(
            f"The factor must be a whole number from 2 to half the image's shorter side, not {factor!r}."
        )
    height, width = (side - side % factor for side in reference.shape)
    kept = np.s_[:height:factor, :width:factor]
    std = None
    if lifetime_std is not None:
        _check_shape(np.asarray(lifetime_std), "lifetime_std map", reference)
        std = np.asarray(lifetime_std)[kept]
    guide, reference = guide[:height, :width], reference[:height, :width]
    limits = _usual_limits(reference) if limits is None else _checked_limits(limits)
    samples = reference[kept].clip(*limits)
    images = {BASELINE: interpolate(samples, guide.shape)}
    for preset in presets:
        result = upsample(
            guide, samples, std, preset=preset, seed=seed, keep_zeros=True, device=device, progress=progress
        )
        images[preset] = result.lifetime
    scores = {name: score(image, reference, limits) for name, image in images.items()}
    return Evaluation(guide, reference, samples, limits, images, scores)


def _ssim(found: np.ndarray, truth: np.ndarray, known: np.ndarray, span: float) -> float:
    """The mean over whole windows, each counted by the share of its pixels that are known."""
    window = min(SSIM_WINDOW, (min(truth.shape) - 1) | 1)
    whole = tuple(slice(window // 2, side - window // 2) for side in truth.shape)
    count = np.rint(uniform_filter(known.astype(np.float64), window)[whole] * window**2)

    def mean(image: np.ndarray) -> np.ndarray:
        return uniform_filter(np.where(known, image, 0), window)[whole] * window**2 / np.maximum(count, 1)

    a, b, unbiased = mean(found), mean(truth), count / np.maximum(count - 1, 1)
    spreads = unbiased * (mean(found**2) - a**2 + mean(truth**2) - b**2)
    together = unbiased * (mean(found * truth) - a * b)
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    similarity = (2 * a * b + c1) * (2 * together + c2) / ((a**2 + b**2 + c1) * (spreads + c2))
    return float((similarity * count).sum() / max(count.sum(), 1))


def _usual_limits(reference: np.ndarray) -> tuple[float, float]:
    finite = reference[np.isfinite(reference)]
    for low, high in np.percentile(finite, [[1, 99], [0, 100]]) if finite.size else ():
        if high > low:
            return float(low), float(high)
    raise FlimfuseError("The lifetime image has no range of values to score against; give the limits.")


def _checked_limits(limits: tuple[float, float]) -> tuple[float, float]:
    if len(limits) != 2 or not -np.inf < limits[0] < limits[1] < np.inf:
        raise FlimfuseError(f"The limits must be two finite numbers, the lower first, not {limits}.")
    return float(limits[0]), float(limits[1])


def _check_shape(image: np.ndarray, name: str, reference: np.ndarray) -> None:
    if image.shape != reference.shape:
        raise FlimfuseError(
            f"The {name} is {shape_text(image.shape)}, but the lifetime image is "
            f"{shape_text(reference.shape)}. Both must be at full resolution."
        )
