"""B-SIM from raw frames to the result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from flimfuse.core.checks import check_seed
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.b_sim.background import starting_point
from flimfuse.processing.b_sim.checking import check_patterns_show, checked_misfit
from flimfuse.processing.b_sim.estimate import fast_estimate
from flimfuse.processing.b_sim.fringes import Fringes
from flimfuse.processing.b_sim.grid import merged
from flimfuse.processing.b_sim.photons import checked_frames, to_photons
from flimfuse.processing.b_sim.polishing import polished
from flimfuse.processing.b_sim.preparing import build_model
from flimfuse.processing.b_sim.sampling import MAX_SAMPLED_PIXELS, sample_posterior
from flimfuse.processing.runtime.torch_support import without_torch_threads


@dataclass(frozen=True, eq=False, kw_only=True)
class SimResult:
    """Images are float32 on pixels half as wide as the camera's, in photons per such pixel and frame.

    ``background`` and ``widefield``, the mean frame, are on the camera's pixels. ``fringes`` is None for
    supplied patterns that are not sinusoids. ``std`` and the interval from ``lower`` to ``upper`` are None
    unless the posterior was sampled. ``quality`` holds figures about the fit and the chains.
    """

    mean: np.ndarray
    background: np.ndarray
    widefield: np.ndarray
    fringes: Fringes | None
    quality: dict[str, float]
    std: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None

    @property
    def converged(self) -> bool | None:
        """Whether the chains agree; None unless the posterior was sampled."""
        return None if self.std is None else bool(self.quality["converged"])


def reconstruct_sim(
    frames: ArrayLike,
    *,
    na: float,
    wavelength_nm: float,
    pixel_nm: float,
    gain: ArrayLike | None,
    offset: ArrayLike | None,
    read_noise: ArrayLike | None,
    patterns: ArrayLike | None = None,
    psf: ArrayLike | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **settings: Any,
) -> SimResult:
    """Reconstruct structured-illumination frames on a grid twice as fine as the camera's.

    Frame l counts Poisson photons of mean a_l (bin(h * (I_l ρ)) + b), read out as gain × photons + offset
    with Gaussian ``read_noise``. The specimen ρ ≥ 0 and the smooth background b are found, and so is the
    brightness a, which also follows how a living specimen changes from one angle to the next.

    ``frames`` are raw (frame, y, x), phase fastest. ``wavelength_nm`` is the emission's, and ``pixel_nm``
    a camera pixel on the sample. ``gain`` (ADU per electron), ``offset`` and ``read_noise`` (ADU, a standard
    deviation) are numbers or (y, x) maps. ``patterns`` are (frame, 2y, 2x), and are estimated if absent.
    ``psf`` is a measured image of a point, in place of the Airy disc. NaN is refused, and never returned.

    Further settings:

    - ``angles`` (3) and ``phases`` (3, or 5 in a volume), where the patterns are estimated.
    - ``background``: known photons per camera pixel and frame.
    - ``psf_pixel_nm``: the pixels of ``psf``, if not half of ``pixel_nm``.
    - ``attenuation``: a in the factor exp(−a f / cut-off) on the transfer function. It is fitted for the
      Airy disc, and 0 for a measured PSF.
    - ``z_step_nm``, ``excitation_nm`` and ``refractive_index``: the frames are a volume, (z, frame, y, x).
    - ``sample``: sample the posterior for up to ``max_steps``, with intervals of probability ``level``.
    - ``device``: torch's; by default CUDA where there is one.

    >>> from flimfuse.simulators.structured_light import StructuredLight, filaments
    >>> microscope = StructuredLight()
    >>> frames = microscope.record(filaments((96, 96)), peak=200).frames
    >>> reconstruct_sim(
    ...     frames, na=1.49, wavelength_nm=500, pixel_nm=60, gain=2, offset=100, read_noise=2.8
    ... ).mean.shape
    (96, 96)
    """
    optics = {"na": na, "wavelength_nm": wavelength_nm, "pixel_nm": pixel_nm}
    options = SimOptions.checked(optics | settings, "B-SIM")
    check_seed(seed)
    raw = checked_frames(frames, volume=bool(options.z_step_nm))
    if options.sample and 4 * raw[0].size > MAX_SAMPLED_PIXELS:
        raise FlimfuseError(
            f"Sampling is limited to results of {MAX_SAMPLED_PIXELS:,} pixels, not {4 * raw[0].size:,}."
        )
    photons = to_photons(raw, gain=gain, offset=offset, read_noise=read_noise)

    def image(values: torch.Tensor) -> np.ndarray:
        array = merged(values.cpu().numpy()) if values.ndim == 4 else values.cpu().numpy()
        return array if options.z_step_nm else array[0]

    with without_torch_threads():
        progress("Finding the patterns", 0.0)
        model, fringes, quality = build_model(photons, options, patterns, psf)
        start, doubt = starting_point(model, options.background)
        if fringes and patterns is None:
            fringes = polished(model, fringes, start, options.steps)
        check_patterns_show(model, fringes, start)
        estimate = fast_estimate(model, start, seed, progress)
        quality |= {"steps": float(estimate.steps), "noise_ratio": model.noise_ratio}
        quality["unexplained"] = checked_misfit(model, estimate.expected)
        maps = {"mean": model.inside(estimate.unknowns)}
        if options.sample:
            maps, chains = sample_posterior(model, estimate, doubt, options, seed, progress)
            quality |= chains
        maps |= {"background": model.background(estimate.unknowns), "widefield": model.counts.mean(0)}
        return SimResult(fringes=fringes, quality=quality, **{name: image(m) for name, m in maps.items()})
