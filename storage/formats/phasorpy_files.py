"""Photon histograms that phasorpy reads: FLIM LABS, SimFCS, FLIMbox, ImSpector and PicoQuant's BIN.

Only the timing that a file states is taken. For ImSpector and BIN, phasorpy infers a laser rate from the
length of the histogram, and for a FLIMbox it assumes one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset, Hyperstack
from flimfuse.storage.formats.picking import part_at

PHASORPY_READERS: dict[str, tuple[str, dict[str, Any]]] = {
    ".json": ("flimlabs_json", {"channel": None, "dtype": "uint32"}),
    ".b&h": ("bh", {}),
    ".bhz": ("bhz", {}),
    ".z64": ("z64", {}),
    ".b64": ("b64", {}),
    ".fbd": ("fbd", {"channel": None}),
    ".bin": ("pqbin", {}),
}
"""By ending: the name after ``phasorpy.io.signal_from_``, and its keywords."""


@contextmanager
def open_through_phasorpy(path: Path) -> Iterator[list[Dataset]]:
    """One dataset for each channel, under its own number from 0."""
    name, keywords = PHASORPY_READERS[path.suffix.lower()]
    try:
        import phasorpy.io

        signal = getattr(phasorpy.io, f"signal_from_{name}")(path, **keywords)
    except ImportError as error:
        raise FlimfuseError(
            f"{path} is read through phasorpy, which needs the extra `formats`: "
            f"pip install 'flimfuse[formats]'. ({error})"
        ) from error
    whole, said = _dataset(signal), signal.attrs
    if header := said.get("flimlabs_header"):
        period_ns = header["laser_period_ns"]
        whole = replace(whole, period_ns=period_ns, bin_width_ns=period_ns / signal.sizes["H"])
    elif name == "pqbin":
        whole = replace(
            whole, bin_width_ns=said["tcspc_resolution"], pixel_um=said["pixel_resolution"] or None
        )
    if "C" not in signal.dims:
        yield [whole]
    else:
        yield [replace(part_at(whole, {"C": c}), name=str(n)) for c, n in enumerate(signal["C"].values)]


def imspector_cube(path: Path) -> Dataset | None:
    """None if the TIFF holds no decays, or phasorpy is absent. It is then a stack like any other."""
    try:
        from phasorpy.io import signal_from_imspector_tiff

        signal = signal_from_imspector_tiff(path)
    except (ImportError, ValueError):
        return None
    return replace(_dataset(signal), bin_width_ns=float(signal["H"][1]))


def _dataset(signal: Any) -> Dataset:
    """SimFCS's stacks do not say what their first axis is."""
    axes, values = "".join(signal.dims), signal.values
    stack = Hyperstack.of(axes, values.shape, lambda: values) if "H" in axes else None
    return Dataset(
        "0", values.shape, lambda: values, stack.bin_axis if stack else None, paged=True, stack=stack
    )
