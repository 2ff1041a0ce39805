"""Becker & Hickl SDT and PicoQuant PTU files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import ptufile
import sdtfile

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset


@contextmanager
def open_sdt(path: Path) -> Iterator[list[Dataset]]:
    """One dataset for each block and channel, numbered from 0."""
    datasets: list[Dataset] = []
    with sdtfile.SdtFile(path) as file:
        for block, header, times in zip(file.data, file.block_headers, file.times, strict=True):
            info = file.measure_info[int(header["meas_desc_block_no"])]
            step = max(1, int(info.incr))  # what the card adds to a bin for each photon
            rates = float(info.StopInfo.min_sync_rate), float(info.StopInfo.max_sync_rate)
            steady = math.isclose(*rates, rel_tol=0.01)
            width_ns = float(times[1] - times[0]) * 1e9
            shape = block.shape[-3:] if block.ndim >= 3 else (1, 1, block.shape[-1])
            for counts in block.reshape(-1, *shape):
                datasets.append(
                    Dataset(
                        str(len(datasets)),
                        shape,
                        partial(_photons, counts, step),
                        bin_axis=-1,
                        bin_width_ns=width_ns,
                        period_ns=_period_ns(sum(rates) / 2) if steady else None,
                    )
                )
    yield datasets


@contextmanager
def open_ptu(path: Path) -> Iterator[list[Dataset]]:
    """One dataset for each detector channel, numbered from 0, with its frames summed."""
    with ptufile.PtuFile(path) as file:
        if path.stat().st_size < file.record_offset + 4 * int(file.tags.get("TTResult_NumberOfRecords", 0)):
            raise FlimfuseError(f"{path} is cut short: it holds fewer photons than its header lists.")
        if not file.is_t3:
            raise FlimfuseError(f"{path} was recorded in T2 mode, which has no times after the laser pulse.")
        period_ns, width_ns = _period_ns(file.frequency), file.tcspc_resolution * 1e9
        # A missed sync pulse times a photon a whole period late; jitter only by a few bins.
        bins = (
            min(file.number_bins, math.ceil(1.03 * period_ns / width_ns)) if period_ns else file.number_bins
        )

        def load(channel: int) -> np.ndarray:
            if not file.is_image:
                return file.decode_histogram(dtype="uint32", dtime=bins)[None, None, channel]
            return file.decode_image(frame=-1, channel=channel, dtime=bins, dtype="uint32", keepdims=False)

        shape = (*(file.shape[1:3] if file.is_image else (1, 1)), bins)
        yield [
            Dataset(str(i), shape, partial(load, i), bin_axis=-1, bin_width_ns=width_ns, period_ns=period_ns)
            for i in range(file.number_channels)
        ]


def _photons(counts: np.ndarray, step: int) -> np.ndarray:
    """Undo the count increment, unless the counts show that it was never applied."""
    return counts // step if step > 1 and not (counts % step).any() else counts


def _period_ns(rate_hz: float) -> float | None:
    """None for a rate at which no pulsed laser for lifetime imaging runs."""
    return 1e9 / rate_hz if 1e3 <= rate_hz <= 1e9 else None
