"""Which array of a file is meant."""

import re
from collections.abc import Collection
from pathlib import Path

from flimfuse.core.checks import shape_text
from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset
from flimfuse.storage.formats.picking import picked

_KINDS = {1: "decay", 2: "image", 3: "cube", 4: "series of volumes"}


def choose(
    datasets: list[Dataset],
    ranks: Collection[int],
    name: str | None,
    purpose: str,
    path: Path,
    stacks: bool = False,
) -> Dataset:
    """The array that is named, or the default for this ``purpose``, or the only one of a wanted rank.

    With ``stacks``, a stack of such arrays will do if there is no single one. What follows an ``@`` in the
    name picks a part of a stack.
    """
    if name and (part := re.fullmatch(r"(.*)@([0-9]+|[tzc]=.+)", name, re.IGNORECASE)):
        wanted = ({2, 3}, "image") if 2 in ranks else ({3}, purpose)
        whole = choose(datasets, wanted[0], part[1] or None, wanted[1], path, stacks=True)
        cubes = 2 not in ranks or (purpose == "cube" and (whole.rank > 3 or whole.bin_axis is not None))
        datasets, name = [picked(whole, part[2], 3 if cubes else 2, path)], None
    if name is None:
        named = [d for d in datasets if d.default_for == purpose] or datasets
    else:
        named = [d for d in datasets if d.name == name] or [
            d for d in datasets if d.name.lower() == name.lower()
        ]
    most = max(ranks)
    larger = [
        d
        for d in named
        if (d.rank > most if d.stack else d.rank == most + 1) and (most > 2 or not d.bin_axis)
    ]
    fitting = [d for d in named if d.rank in ranks] or (larger if stacks else [])
    if len(fitting) == 1:
        return fitting[0]
    kinds = _KINDS | ({3: "stack"} if purpose == "image" and 2 in ranks else {})
    kind = " or ".join(kinds[rank] for rank in sorted(ranks))
    listing = ", ".join(f"{d.name} ({shape_text(d.shape)})" for d in fitting or datasets) or "no arrays"
    if fitting:
        raise FlimfuseError(
            f"{path} holds more than one {kind}: {listing}. Name one, as in {path}:{fitting[0].name}"
        )
    hint = ""
    if larger and (larger[0].paged or purpose == "cube"):
        hint = f" Pick one {'frame' if purpose == 'cube' else 'slice'}, as in {path}:{larger[0].name}@0"
        hint += ", or give as many images." if purpose == "cube" and 2 in ranks else ""
    raise FlimfuseError(
        f"{path} has no {kind}{f' named {name!r}' if name else ''}. It holds: {listing}.{hint}"
    )
