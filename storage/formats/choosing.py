"""Which array of a file is meant."""

import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.volume import stack_shape

_KINDS = {1: "decay", 2: "image", 3: "cube", 4: "series of volumes"}


def choose(
    datasets: list[Dataset], ranks: Collection[int], name: str | None, purpose: str, path: Path
) -> Dataset:
    """The array that is named, or the default for this ``purpose``, or the only one of a wanted rank.

    ``NAME@3`` or ``@3`` is one slice of a stack, counted from 0.
    """
    if name and (sliced := re.fullmatch(r"(.*)@([0-9]+)", name)) and 2 in ranks:
        return _slice(choose(datasets, {2, 3}, sliced[1] or None, "image", path), int(sliced[2]), path)
    if name is None:
        named = [d for d in datasets if d.default_for == purpose] or datasets
    else:
        named = [d for d in datasets if d.name == name] or [
            d for d in datasets if d.name.lower() == name.lower()
        ]
    fitting = [d for d in named if d.rank in ranks]
    if len(fitting) == 1:
        return fitting[0]
    kinds = _KINDS | ({3: "stack"} if purpose == "image" and 2 in ranks else {})
    kind = " or ".join(kinds[rank] for rank in sorted(ranks))
    listing = ", ".join(f"{d.name} ({shape_text(d.shape)})" for d in fitting or datasets) or "no arrays"
    if fitting:
        raise FlimfuseError(
            f"{path} holds more than one {kind}: {listing}. Name one, as in {path}:{fitting[0].name}"
        )
    stacks = [d.name for d in named if d.rank == 3 and d.paged and 2 in ranks]
    hint = f" Pick one slice, as in {path}:{stacks[0]}@0" if stacks else ""
    if purpose == "cube" and any(d.rank == 4 for d in named):
        hint = " A stack of cubes needs `flimfuse upsample --interval-s`, with the time between frames."
    raise FlimfuseError(
        f"{path} has no {kind}{f' named {name!r}' if name else ''}. It holds: {listing}.{hint}"
    )


def _slice(stack: Dataset, index: int, path: Path) -> Dataset:
    depth, *shape = stack_shape(stack.shape)
    if index >= depth:
        raise FlimfuseError(f"{path} has no slice {index}: {stack.name} has {depth}, counted from 0.")
    read = stack.slice_at or (lambda number: next(islice(stack.as_volume(), number, None)))
    return Dataset(f"{stack.name}@{index}", tuple(shape), lambda: read(index))
