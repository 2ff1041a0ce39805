"""From a user's arrays to the image model."""

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.b_sim import SimOptions
from flimfuse.processing.b_sim.brightness import brightness_under, frame_brightness, local_brightness
from flimfuse.processing.b_sim.checking import align_fringes
from flimfuse.processing.b_sim.finding import find_fringes
from flimfuse.processing.b_sim.fringes import Fringes, as_fringes, checked_patterns
from flimfuse.processing.b_sim.grid import fine_grid
from flimfuse.processing.b_sim.imaging import Imaging, UnderAnyPatterns, UnderFringes
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.b_sim.optics import attenuated, checked_psf, point_spread
from flimfuse.processing.b_sim.photons import Photons
from flimfuse.processing.b_sim.search import Search
from flimfuse.processing.runtime.torch_support import chosen_device


def build_model(
    photons: Photons, options: SimOptions, patterns: ArrayLike | None, psf: ArrayLike | None
) -> tuple[ImageModel, Fringes | None, dict[str, float]]:
    """The model, its fringes unless the patterns are not sinusoids, and figures about them."""
    counts, device = photons.counts, chosen_device(options.device)
    measured = None if psf is None else checked_psf(psf, options)
    fringes: Fringes | None
    turned = 0.0
    if patterns is None:
        if len(counts) != options.exposures:
            raise FlimfuseError(
                f"There are {len(counts)} frames, but {options.angles} angles of {options.steps} phases make "
                f"{options.exposures}. Give the right angles and phases, or the patterns."
            )
        brightness = frame_brightness(counts, np.arange(len(counts)) // options.steps, options.cutoff)
        fringes, attenuation = find_fringes(Search(photons, brightness, options, measured))
    else:
        lights = checked_patterns(patterns, counts.shape)
        fringes = as_fringes(lights)
        if options.z_step_nm and not (fringes and fringes.doubled.any()):
            raise FlimfuseError(
                "A volume's patterns must be three-beam fringes, as they are in the focal plane."
            )
        if fringes:
            brightness = frame_brightness(counts, fringes.angles, options.cutoff)
            supplied = fringes.weights
            fringes, attenuation = align_fringes(Search(photons, brightness, options, measured), fringes)
            turned = float(np.abs(np.angle(fringes.weights * supplied.conj(), deg=True)).max().round(3))
        else:
            brightness = brightness_under(lights, counts, options.cutoff)
            attenuation = options.attenuation or 0.0
    blur = point_spread(fine_grid(counts.shape[1:], options), options, measured)
    blur = attenuated(blur, attenuation, options.cutoff)
    imaging: Imaging
    if fringes:
        imaging = UnderFringes(fringes, blur, counts.shape[1:], options, device)
        brightness = local_brightness(photons, brightness, fringes, options.cutoff)
    else:
        imaging = UnderAnyPatterns(lights, blur, counts.shape[1:], device)
        brightness = brightness[:, None, None, None]
    unlit = float(np.sum(~fringes.weights.any(axis=1))) if fringes else 0.0
    figures = {"attenuation": attenuation, "phase_correction_deg": turned, "frames_without_fringes": unlit}
    return ImageModel(imaging, photons, brightness, options.cutoff, device), fringes, figures
