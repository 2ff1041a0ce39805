"""The torch device, and reproducible work on it. Only the methods that need torch import this."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.parallel import Item, Result, in_parallel, unreported


def chosen_device(name: str | None) -> torch.device:
    """The device called ``name``; by default CUDA where there is one, else the CPU."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise FlimfuseError(f"The torch device {name!r} is not available here; try 'cpu'.") from error
    return device


@contextmanager
def without_torch_threads() -> Iterator[None]:
    """Turn torch's own threads off for a while, since their number changes the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def each_on_one_thread(
    work: Callable[[Item], Result], items: Iterable[Item], report: Callable[[float], None] = unreported
) -> list[Result]:
    """``work`` on the items in parallel, each without torch's own threads."""

    def alone(item: Item) -> Result:
        torch.set_num_threads(1)  # the setting belongs to the thread
        return work(item)

    with without_torch_threads():
        return in_parallel(alone, items, report)


def tensor(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """``array`` as float32 on ``device``."""
    return torch.from_numpy(np.array(array, np.float32, order="C")).to(device)


def descend(
    parameters: list[torch.Tensor],
    gradients: Callable[[int], Iterable[torch.Tensor]],
    steps: int,
    rate: float,
    beta2: float = 0.999,
) -> None:
    """Run torch's Adam on the ``gradients`` of each step, at a rate that falls to zero along a cosine.

    This is the function behind ``torch.optim.Adam``. The class would import torch's compiler, which takes
    longer than a small image does.
    """
    means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
    taken = [torch.zeros((), device=p.device) for p in parameters]
    fixed: dict[str, Any] = {
        "fused": True,
        "amsgrad": False,
        "maximize": False,
        "weight_decay": 0,
        "eps": 1e-8,
    }
    for step in range(steps):
        found = [gradient.contiguous() for gradient in gradients(step)]
        lr = rate * (1 + math.cos(math.pi * step / steps)) / 2
        with torch.no_grad():
            adam(parameters, found, means, squares, [], taken, lr=lr, beta1=0.9, beta2=beta2, **fixed)
