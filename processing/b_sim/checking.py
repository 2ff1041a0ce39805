"""Checking the patterns against the frames: before the model is built, before the fit, and after it."""

import numpy as np
import torch

from flimfuse.core.errors import FlimfuseError
from flimfuse.processing.b_sim.bands import MODEL_ERROR
from flimfuse.processing.b_sim.fringes import LEAST_DEPTH, Fringes
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.b_sim.photons import measured_noise
from flimfuse.processing.b_sim.search import SIGNIFICANT, Search, half_pixel
from flimfuse.processing.runtime.torch_support import tensor

_LEAST_TURN = np.radians(10)
_FAINT = 0.3  # of the stated depth
_UNEQUAL = 0.5  # an angle's frames show equally deep fringes, and a frame of another angle none
_SURE = 3.0  # standard errors
_MOST_UNEXPLAINED = 0.3


def align_fringes(search: Search, fringes: Fringes) -> tuple[Fringes, float]:
    """The fringes, and the attenuation that goes with them.

    A carrier's phases are turned together where the frames clearly ask for it: patterns that were calibrated
    on another day, or drawn with another origin, are often tens of degrees off.
    """
    weights, seen = fringes.weights.copy(), []
    for index, (k, doubled) in enumerate(zip(fringes.carriers, fringes.doubled, strict=True)):
        frames = np.flatnonzero(np.abs(weights[:, index]) > LEAST_DEPTH)
        if len(frames) < 3:
            continue
        band, stated = search.band(frames, k, doubled), weights[frames, index] * half_pixel(k) / 2

        size, error = band.match().along(stated)
        shown = abs(size) / error
        doubtful = not doubled and (shown < SIGNIFICANT or abs(size) < _FAINT)
        if doubtful and search.carriers(frames)[:, 3].max(initial=0) > max(2 * shown, SIGNIFICANT + 1):
            raise _unfit(f"frames {', '.join(map(str, frames))} show other fringes")
        if shown > SIGNIFICANT:
            centred = stated - stated.mean()
            seen.append((band, centred / np.abs(centred).max()))
            if abs(np.angle(size)) > max(4 / shown, _LEAST_TURN):
                weights[:, index] *= size / abs(size)
    return Fringes(fringes.carriers, weights), search.attenuation(seen)


def check_patterns_show(model: ImageModel, fringes: Fringes | None, start: torch.Tensor) -> None:
    """Refuse a frame that clearly lacks the change that its pattern would draw from the widefield image.

    That image is blind to the patterns, whereas a fit can draw a specimen to suit even random ones. A
    specimen may hide a whole angle's fringes, so those are held to their angle's clearest frame.
    """
    light = (model.counts.mean(0) - model.background(start)).repeat(len(model.counts), 1, 1, 1)
    guess = model.adjoint(light).div_(4 * model.sensitivity)
    guess[model.pixels :] = 0
    drawn, seen = (one - model.brightness * one.mean(0) for one in (model.forward(guess), model.counts))
    weighted = drawn / ((tensor(model.widefield(1.0), start.device) + model.read) * model.noise_ratio)
    power, product = ((weighted * one).sum((1, 2, 3)).cpu().numpy() + 1e-12 for one in (drawn, seen))
    shown, least = product / np.sqrt(power), _FAINT * np.sqrt(power)  # in standard errors
    if fringes:
        best = np.argmax(shown * (fringes.angles == fringes.angles[:, None]), axis=1)
        clear = (shown[best] > SIGNIFICANT) & fringes.weights.any(axis=1)
        least = clear * shown[best] * (_UNEQUAL * np.sqrt(power / power[best]) - MODEL_ERROR)
    if len(lacking := np.flatnonzero((least > 0) & (shown + _SURE < least))):
        raise _unfit(f"frame {lacking[0]} does not show its pattern")


def checked_misfit(model: ImageModel, expected: torch.Tensor) -> float:
    """How much of the change from frame to frame a fit leaves over, beyond the noise and its uncertainty."""
    variance = (model.brightness * expected.mean(0).clamp(min=0) + model.read).cpu().numpy()
    changes, left = (
        (frames - model.brightness * frames.mean(0)).cpu().numpy() / np.sqrt(variance)
        for frames in (model.counts, model.counts - expected)
    )
    noise = measured_noise(left, np.broadcast_to(1.0, left.shape))
    floor = noise * (1.02 + 15 / left.size**0.5)
    share = max(float(np.mean(left**2)) - floor, 0) / max(float(np.mean(changes**2)) - noise, 0.01)
    if share > _MOST_UNEXPLAINED:
        raise _unfit(f"{min(share, 1):.0%} of the change between them is unexplained")
    return share


def _unfit(why: str) -> FlimfuseError:
    return FlimfuseError(
        f"The patterns do not fit the frames: {why}. Check their order and orientation, the optics, "
        "and that the specimen kept still."
    )
