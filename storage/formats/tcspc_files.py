"""Becker & Hickl SDT and PicoQuant PTU files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ptufile
import sdtfile
from sdtfile.sdtfile import BlockType

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.dataset import Dataset, Hyperstack

_SDT_DECAYS = ("DECAY_BLOCK", "PAGE_BLOCK", "IMG_BLOCK", "IMG_WF_BLOCK")
"""The other kinds of block hold intensities, fitted lifetimes, correlations or count rates."""
_PTU_PERIODS = 1.03
"""A missed sync pulse times a photon a whole period late; jitter only by a few bins."""


@contextmanager
def open_sdt(path: Path) -> Iterator[list[Dataset]]:
    """One dataset for each channel of each block of decays, numbered from 0.

    Older software wrote a shorter measurement record, so any field after the time scale may be absent.
    """
    datasets: list[Dataset] = []
    with sdtfile.SdtFile(path) as file:
        for block, header in zip(file.data, file.block_headers, strict=True):
            if BlockType(header.block_type).contents not in _SDT_DECAYS:
                continue
            info = file.measure_info[int(header.meas_desc_block_no)]
            step = int(getattr(info, "incr", 1))  # what the card adds to a bin for each photon
            bins = block.shape[-1]
            width_ns = 1e9 * float(info.tac_r) / (int(info.tac_g) * bins) if info.tac_g else 0.0
            shape = block.shape[-3:] if block.ndim >= 3 else (1, _line_length(block, info), bins)
            known: dict[str, Any] = {
                "bin_axis": -1,
                "bin_width_ns": width_ns or None,
                "period_ns": _sync_period_ns(info),
            }
            for counts in block.reshape(-1, *shape):
                datasets.append(Dataset(str(len(datasets)), shape, partial(_photons, counts, step), **known))
    yield datasets


def _line_length(block: np.ndarray, info: np.recarray) -> int:
    """A block of curves is a line scan if the scanner had as many pixels, and otherwise channels."""
    widths = getattr(info, "scan_x", 0), getattr(info, "image_x", 0)
    return len(block) if block.ndim == 2 and len(block) in widths else 1


def _sync_period_ns(info: np.recarray) -> float | None:
    stop = getattr(info, "StopInfo", None)
    low, high = (float(stop["min_sync_rate"]), float(stop["max_sync_rate"])) if stop is not None else (0, 0)
    return _period_ns((low + high) / 2) if math.isclose(low, high, rel_tol=0.01) else None


@contextmanager
def open_ptu(path: Path) -> Iterator[list[Dataset]]:
    """One dataset for each detector that counted, under its own number from 0."""
    with ptufile.PtuFile(path, trimdims="TH") as file:
        if path.stat().st_size < file.record_offset + 4 * file.number_records:
            raise FlimfuseError(f"{path} is cut short: it holds fewer photons than its header lists.")
        if not file.is_t3:
            raise FlimfuseError(f"{path} was recorded in T2 mode, which has no times after the laser pulse.")
        yield [_detector(file, channel) for channel in file.active_channels]


def _detector(file: ptufile.PtuFile, channel: int) -> Dataset:
    """It loads as the sum of its frames, or of a line scan's lines."""
    period_ns, width_ns = _period_ns(file.frequency), file.tcspc_resolution * 1e9 or None
    bins = file.number_bins
    if period_ns and width_ns:
        bins = min(bins, math.ceil(_PTU_PERIODS * period_ns / width_ns))
    scan = file.measurement_ndim  # 3 for an image, 2 for a line and 1 for a point
    if scan == 3 and "ImgHdr_PixX" not in file.tags:
        scan = 1
    shape = (file.lines_in_frame, file.pixels_in_line, bins) if scan > 1 else (1, 1, bins)

    def read(at: dict[str, int]) -> np.ndarray:
        if scan == 1:
            return file.decode_histogram(dtype="uint32", dtime=bins)[None, None, channel]
        return file.decode_image(frame=at.get("T", -1), channel=channel, dtime=bins, dtype="uint32").reshape(
            shape
        )

    stack = None
    if scan == 3 and (count := file.shape[0]) > 1:
        stack = Hyperstack(
            dict(zip("TYXH", (count, *shape), strict=True)), read, partial(_frame_times_s, file)
        )
    pixel_um = file.tags.get("ImgHdr_PixResol") if scan > 1 else None
    known: dict[str, Any] = {"bin_width_ns": width_ns, "period_ns": period_ns, "pixel_um": pixel_um or None}
    return Dataset(str(channel), shape, partial(read, {}), bin_axis=-1, stack=stack, **known)


def _frame_times_s(file: ptufile.PtuFile) -> list[float]:
    """When each frame's first line began, since a scanner may rest between frames."""
    records = file.decode_records()
    marks = records[records["marker"] > 0]
    starts = marks["marker"] & file.line_start_mask > 0
    frames = np.cumsum(marks["marker"] & file.frame_change_mask > 0)[starts]
    _, first, lines = np.unique(frames, return_index=True, return_counts=True)
    ticks = marks["time"][starts][first[lines >= file.lines_in_frame]]
    return ((ticks - ticks[0]) * file.global_resolution).tolist() if len(ticks) == file.shape[0] else []


def _photons(counts: np.ndarray, step: int) -> np.ndarray:
    """Undo the count increment, unless the counts show that it was never applied."""
    return counts // step if step > 1 and not (counts % step).any() else counts


def _period_ns(rate_hz: float) -> float | None:
    """None for a rate at which no pulsed laser for lifetime imaging runs."""
    return 1e9 / rate_hz if 1e3 <= rate_hz <= 1e9 else None
