"""The posterior of the specimen, from two chains that run until they agree."""

import threading

import numpy as np
import torch
from scipy import ndimage, special

from flimfuse.core.options.b_sim import SimOptions
from flimfuse.core.progress import Progress
from flimfuse.processing.b_sim.estimate import Estimate
from flimfuse.processing.b_sim.grid import merged, split
from flimfuse.processing.b_sim.langevin import Chain
from flimfuse.processing.b_sim.model import ImageModel
from flimfuse.processing.runtime.torch_support import each_on_one_thread, tensor

MAX_SAMPLED_PIXELS = 2**23
_WARM_UP = ((30, 0.5), (70, 0.05))  # steps and drag
_THINNING = 5
_FIRST_BLOCK = 10  # samples
_AGREED = 1.1  # split R̂, in 99% of the pixels
_BLUR, _POOLING = 0.125, 0.2  # σ, in periods of the cut-off
_AXIAL_BLUR = 0.7  # σ, in planes
_DETAIL = 3.0  # the fast estimate shows only part of the detail's power
_UNSEEN = 0.08  # of √ρ, for detail that it does not show at all
_DIM = 400  # photons from a square half a period wide; with more, the fast estimate misses less
_LEAST_PHOTONS = 0.1  # that a dark pixel may give, in all the frames together


def sample_posterior(
    model: ImageModel,
    estimate: Estimate,
    doubt: torch.Tensor,
    options: SimOptions,
    seed: int,
    progress: Progress,
) -> tuple[dict[str, torch.Tensor], dict[str, float]]:
    """The ``mean``, ``std``, ``lower`` and ``upper`` of ρ within the frames, and figures about the chains.

    The chains hold the background, and the ``doubt`` that it leaves is added afterwards.
    √ρ is close to normal, so the interval comes from its mean and deviation, and no samples need be kept.
    """
    seeds = np.random.SeedSequence(seed).generate_state(2).tolist()
    chains = [_chain(model, estimate, one) for one in seeds]
    size, caller = _FIRST_BLOCK, threading.current_thread()

    def warm_up(chain: Chain) -> None:
        for count, drag in _WARM_UP:
            chain.advance(count, drag)

    def block(chain: Chain) -> torch.Tensor:
        """The means of √ρ, ρ and ρ²."""
        sums = chain.position.new_zeros((3, 4, *model.field))
        for done in range(size):
            if threading.current_thread() is caller:
                progress("Sampling the posterior", min((steps + done * _THINNING) / expected, 1))
            chain.advance(_THINNING)
            root = model.inside(chain.position)
            sums += torch.stack([root, root**2, root**4])
        return sums / size

    progress("Sampling the posterior", 0.0)
    each_on_one_thread(warm_up, chains)
    steps, expected = sum(count for count, _ in _WARM_UP), options.max_steps
    blocks: list[torch.Tensor] = []
    while True:
        blocks.append(torch.stack(each_on_one_thread(block, chains)))
        steps += size * _THINNING
        if len(blocks) % 2 == 0 or len(blocks) == 1:
            continue
        half = len(blocks) // 2  # the first block is further warm-up
        halves = torch.cat([torch.stack(blocks[at : at + half]).mean(0) for at in (1, 1 + half)])
        r_hat = _r_hat(halves)
        if r_hat < _AGREED or steps + 2 * size * _THINNING > options.max_steps:
            break
        expected = min(options.max_steps, int(steps * (r_hat**2 - 1) / (_AGREED**2 - 1)))
        if len(blocks) == 11:
            blocks = [blocks[0], *((a + b) / 2 for a, b in zip(blocks[3::2], blocks[4::2], strict=True))]
            size *= 2
    root, mean, square = halves.mean(0)
    z = float(special.ndtri((1 + options.level) / 2))
    reach = z * (mean - root**2).clamp(min=0).sqrt()
    maps = {
        "mean": mean,
        "std": torch.hypot((square - mean**2).clamp(min=0).sqrt(), doubt),
        "lower": (mean - torch.hypot(mean - (root - reach).clamp(min=0) ** 2, z * doubt)).clamp(min=0),
        "upper": mean + torch.hypot((root + reach) ** 2 - mean, z * doubt),
    }
    return maps, {"chain_steps": float(steps), "r_hat": r_hat, "converged": float(r_hat < _AGREED)}


def _chain(model: ImageModel, estimate: Estimate, seed: int) -> Chain:
    """A chain on √ρ, in which the Poisson likelihood's curvature does not depend on the brightness."""
    unknowns, pixels = estimate.unknowns.clone(), slice(model.pixels)
    tempered = 1 / (estimate.excess * model.noise_ratio)

    def pull(roots: torch.Tensor) -> torch.Tensor:
        torch.square(roots, out=unknowns[pixels])
        residuals = model.residuals(model.forward(unknowns), model.counts).mul_(tempered)
        return model.adjoint(residuals)[pixels].mul_(2 * roots)

    stiffness = 4 * model.sensitivity[pixels] / model.noise_ratio
    return Chain(pull, *_root_prior(model, unknowns), stiffness, seed)


def _root_prior(model: ImageModel, unknowns: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The centre and variance of a normal √ρ, set from the fast estimate's ``unknowns`` (empirical Bayes).

    The centre is a blurred copy, and the variance follows the detail that the blur removes. A flat prior
    would put a floor under dark pixels, and give intervals that hardly narrow with more light.
    """
    roots = np.sqrt(merged(model.specimen(unknowns).cpu().numpy()))

    def blurred(image: np.ndarray, periods: float) -> np.ndarray:
        sigma = 2 * periods * model.period
        return ndimage.gaussian_filter(image, (_AXIAL_BLUR, sigma, sigma), mode="wrap")

    centre = blurred(roots, _BLUR)
    variance = _DETAIL * blurred((roots - centre) ** 2, _POOLING) + (_UNSEEN * centre) ** 2
    sensitivity = float(model.specimen(model.sensitivity).max())
    photons = blurred(roots**2, 0.5) * sensitivity * model.period**2 / model.noise_ratio
    variance *= np.clip(_DIM / (photons + 1), 0.02, 1.5) ** (1 / 3)
    variance += _LEAST_PHOTONS / sensitivity
    return tensor(split(centre).ravel(), unknowns.device), tensor(split(variance).ravel(), unknowns.device)


def _r_hat(halves: torch.Tensor) -> float:
    """Gelman and Rubin's R̂ that 99% of the pixels stay below, and 99% of the bright ones too."""
    root, mean, _ = halves.unbind(1)
    r_hat = (1 + root.var(0) / (mean - root**2).mean(0).clamp(min=1e-20)).sqrt().cpu().numpy()
    bright = (mean.mean(0) >= mean.mean()).cpu().numpy()
    return float(max(np.quantile(r_hat, 0.99), np.quantile(r_hat[bright], 0.99)))
