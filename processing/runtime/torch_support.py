"""The torch device, and reproducible work on it. Only the methods that need torch import this."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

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


class Adam:
    """Adam (Kingma and Ba, 2015) with a rate that falls to zero along a cosine over ``steps``.

    ``torch.optim`` would import torch's compiler, which takes longer than a small image does.
    """

    def __init__(
        self, parameters: list[torch.Tensor], rate: float, steps: int, memory: float = 0.999
    ) -> None:
        self._parameters, self._rate, self._steps, self._memory = parameters, rate, steps, memory
        self._moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
        self._taken = 0

    @torch.no_grad()
    def step(self, gradients: Iterable[torch.Tensor]) -> None:
        """Move the parameters, in place, against their ``gradients``."""
        rate = self._rate * (1 + np.cos(np.pi * self._taken / self._steps)) / 2
        self._taken += 1
        rate *= np.sqrt(1 - self._memory**self._taken) / (1 - 0.9**self._taken)
        for parameter, gradient, (mean, square) in zip(
            self._parameters, gradients, self._moments, strict=True
        ):
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient * gradient, 1 - self._memory)
            parameter.addcdiv_(mean, square.sqrt().add_(1e-8), value=-rate)
