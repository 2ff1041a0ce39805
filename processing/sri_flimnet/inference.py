"""Running SRI-Net on a map of any size, a tile at a time."""

from functools import lru_cache
from itertools import product

import numpy as np
import torch

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import spans
from flimfuse.core.progress import Progress
from flimfuse.processing.runtime.torch_support import chosen_device, each_on_one_thread, tensor
from flimfuse.processing.sri_flimnet.network import SriNet, from_bytes

TILE = 192
_WIDEST_MARGIN = 96


@lru_cache(maxsize=4)
def loaded(weights: bytes, factor: int, device: str | None) -> SriNet:
    """The network in ``weights``, which must be for ``factor``, ready to run on ``device``."""
    network = from_bytes(weights)
    if network.design.factor != factor:
        raise FlimfuseError(f"The weights are for a factor of {network.design.factor}, not {factor}.")
    return network.to(chosen_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]


def predict(network: SriNet, inputs: np.ndarray, progress: Progress) -> np.ndarray:
    """The outputs (3, y, x) for (channel, y, x) inputs: the mean of those for the map and for it turned over.

    Tiles overlap by as far as the network sees, so they leave no seam.
    """
    factor, margin = network.design.factor, min(network.reach, _WIDEST_MARGIN)
    tiles = list(product(*(spans(length, TILE) for length in inputs.shape[1:])))
    views = np.empty((2, 3, *np.multiply(inputs.shape[1:], factor)), np.float32)

    def work(job: tuple[tuple[slice, ...], int]) -> None:
        tile, turn = job
        padded = [slice(max(part.start - margin, 0), part.stop + margin) for part in tile]
        seen = np.rot90(inputs[:, *padded], 2 * turn, (1, 2))
        with torch.inference_mode():
            made = network(tensor(seen, network.head.weight.device)[None])[0].cpu().numpy()
        top, left = (factor * (part.start - wide.start) for part, wide in zip(tile, padded, strict=True))
        rows, columns = (slice(factor * part.start, factor * part.stop) for part in tile)
        place = views[turn, :, rows, columns]
        place[:] = np.rot90(made, 2 * turn, (1, 2))[
            :, top : top + place.shape[1], left : left + place.shape[2]
        ]

    each_on_one_thread(work, product(tiles, range(2)), lambda done: progress("Enlarging", done))
    views[0] += views[1]
    return views[0] / 2
