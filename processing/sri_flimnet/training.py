"""Training SRI-Net, from images to a file of weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flimfuse.core.checks import checked_channels, shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.options.training import Design, Training
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.sri_flimnet.examples import PATCH, drawn_image
from flimfuse.processing.sri_flimnet.weight_files import Weights, weight_bytes
from flimfuse.storage.disk import refuse_existing, write_file, writing

_MOST_DRAWN = 600
_LATER_RATE = 0.008  # the first rate would undo much of what the weights have learnt


def train_sri_net(
    out: str | Path,
    factor: int,
    *,
    images: Sequence[ArrayLike] | None = None,
    start: Weights | None = None,
    device: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> None:
    """Train a network for a ``factor`` of 2, 3 or 4, and write it to the new .safetensors file ``out``.

    It learns from drawn cells, or from ``images`` of stained cells, each (channel, y, x), at the fine pixel
    size and with no offset. Their channels get random lifetimes, so they need no lifetime data.
    ``start`` is a file of weights to go on from, of any factor, or ``"shipped"``; it sets the network's size.
    ``settings`` are ``steps``, ``batch``, ``rate`` and ``seed``, and the size: ``blocks``, ``layers``,
    ``width``, ``growth`` and ``dilations``.
    """
    out, size = (
        Path(out),
        {name: settings.pop(name, None) for name in Design.model_fields if name != "factor"},
    )
    design = Design.checked({"factor": factor}, "SRI-Net").changed("SRI-Net", **size)
    training = (Training() if start is None else Training(rate=_LATER_RATE)).changed("Training", **settings)
    if start is not None and any(size.values()):
        raise FlimfuseError("The weights to start from set the network's size. Give them, or a size.")
    scenes = None if images is None else _checked_images(images, design.factor)
    _check_output(out)

    from flimfuse.processing.runtime.torch_support import chosen_device
    from flimfuse.processing.sri_flimnet.fitting import fit_network, new_network
    from flimfuse.processing.sri_flimnet.network import from_bytes, to_bytes

    where = chosen_device(device)
    earlier = (
        None if start is None else from_bytes(weight_bytes(None if start == "shipped" else start, factor))
    )
    network = new_network(
        earlier.design.changed(factor=factor) if earlier else design, earlier, training.seed
    )
    fit_network(network, scenes or _drawn_images(training, progress), training, where, progress)
    about = training.model_dump() | {"own_images": len(scenes or ()), "continued": start is not None}
    refuse_existing(out)
    write_file(out, to_bytes(network, about))


def _check_output(out: Path) -> None:
    if out.suffix.lower() != ".safetensors":
        raise FlimfuseError(f"The name of the weights must end in .safetensors, unlike {out}.")
    refuse_existing(out)
    with writing(out):  # now, and not after hours of training
        out.parent.mkdir(parents=True, exist_ok=True)
        out.touch(exist_ok=False)
        out.unlink()


def _checked_images(images: Sequence[ArrayLike], factor: int) -> list[np.ndarray]:
    scenes = [checked_channels(image) for image in images]
    if not scenes:
        raise FlimfuseError("The list of images to train on is empty.")
    for scene in scenes:
        if min(scene.shape[1:]) < PATCH * factor:
            raise FlimfuseError(
                f"A factor of {factor} needs images of at least {PATCH * factor} pixels a side, "
                f"not {shape_text(scene.shape[1:])}."
            )
    return scenes


def _drawn_images(training: Training, progress: Progress) -> list[np.ndarray]:
    count, scenes = min(_MOST_DRAWN, training.steps * training.batch // 32 + 1), []
    for number in range(count):
        progress("Drawing cells", number / count)
        scenes.append(drawn_image((training.seed + 1) * 10**6 + number))
    return scenes
