"""HDF5 files from HORIBA's EzTime: photon streams and exported histograms of a FLIMera."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from flimfuse.storage.formats.array_files import hdf5_datasets
from flimfuse.storage.formats.dataset import Dataset

SENSOR_SHAPE = (192, 128)
LIVE_COLUMNS = 126
"""An export may leave out the first and the last column, which are nearly empty. They come back as dead."""
_CODES = 4096
_PHOTON, _FRAME_START = 0x2, 0xF001


@contextmanager
def open_hdf5(path: Path) -> Iterator[list[Dataset]]:
    """The FLIMera measurements in a file or, if it has none, its plain arrays."""
    with h5py.File(path, "r") as file:
        plain = hdf5_datasets(file)
        measurements = []
        for dataset in plain:
            item = file[dataset.name]
            if dataset.name.endswith("Streams/Photon"):
                measurements.append(_stream(item))
            elif dataset.name.endswith("Histogram") and "NumberOfBins" in _attributes(item):
                measurements.append(_histogram(item))
        yield measurements or plain


def kept_bins(counts: np.ndarray, first_code: int, first_bin: int, bins: int) -> np.ndarray:
    """``bins`` bins from the code ``first_bin``, of a file that starts at ``first_code``, or fewer.

    A ``first_bin`` below the file's start counts from that start. A file that states none, and has just
    that many bins, is kept whole.
    """
    if counts.shape[2] == bins and not first_code:
        return counts
    first = first_bin - first_code if first_bin >= first_code else first_bin
    return np.ascontiguousarray(counts[..., first : first + bins])


def _attributes(item: h5py.Dataset) -> dict[str, float]:
    """The numbers attached to an array or to a group that holds it."""
    return {
        name: np.ravel(value)[0].item()
        for holder in (item.file, item.parent, item)
        for name, value in holder.attrs.items()
        if np.asarray(value).dtype.kind in "uif" and np.size(value)
    }


def _bin_width_ns(attributes: dict[str, float]) -> float | None:
    return attributes["TimePerBin"] * 1e9 if attributes.get("TimePerBin", 0) > 0 else None


def _histogram(item: h5py.Dataset) -> Dataset:
    attributes = _attributes(item)
    height, width, bins = (int(attributes[name]) for name in ("Height", "Width", "NumberOfBins"))
    trimmed = sorted((height, width)) == [LIVE_COLUMNS, SENSOR_SHAPE[0]]
    edges = [int(trimmed and side == LIVE_COLUMNS) for side in (height, width, 0)]

    def load() -> np.ndarray:
        counts = item[()].reshape(height, width, bins)
        return np.pad(counts, [(edge, edge) for edge in edges]) if trimmed else counts

    return Dataset(
        item.name[1:],
        (height + 2 * edges[0], width + 2 * edges[1], bins),
        load,
        bin_axis=-1,
        bin_width_ns=_bin_width_ns(attributes),
        start_ns=attributes.get("StartBin", 0) * (_bin_width_ns(attributes) or 0.0),
    )


def _stream(item: h5py.Dataset) -> Dataset:
    attributes = _attributes(item)
    first = int(attributes.get("BinRangeLowerBounds", 0))
    shape = (*SENSOR_SHAPE, int(attributes.get("BinRangeUpperBounds", _CODES - 1)) + 1 - first)

    def blocks() -> Iterator[np.ndarray]:
        return (item[start : start + 2**22].astype(np.uint32) for start in range(0, len(item), 2**22))

    def photons() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each photon's pixel and bin. A few words in a stream lie out of range, and are no photons."""
        for words in blocks():
            words = words[words >> 28 == _PHOTON].astype(np.int32)
            row, column, time = words >> 8 & 0xFF, words & 0xFF, (words >> 16 & 0xFFF) - first
            wanted = (row < shape[0]) & (column < shape[1]) & (time >= 0) & (time < shape[2])
            if wanted.any():
                yield (row * shape[1] + column)[wanted], time[wanted]

    def load() -> np.ndarray:
        spans = np.array([(time.min(), time.max() + 1) for _, time in photons()] or [(0, 1)])
        low, high = spans[:, 0].min(), spans[:, 1].max()
        used = np.zeros((*SENSOR_SHAPE, high - low), np.uint32)  # most of the 4,096 codes never occur
        for pixel, time in photons():
            np.add.at(used.reshape(-1), pixel * (high - low) + time - low, np.uint32(1))
        counts = np.zeros(shape, np.min_scalar_type(int(used.max())))
        counts[..., low:high] = used
        return counts

    readouts = sum(int(np.count_nonzero(words >> 16 == _FRAME_START)) for words in blocks())
    rate_hz = attributes.get("FrameRateHz", 0)
    return Dataset(
        item.name[1:],
        shape,
        load,
        bin_axis=-1,
        bin_width_ns=_bin_width_ns(attributes),
        start_ns=first * (_bin_width_ns(attributes) or 0.0),
        exposure_ms=1000 * readouts / rate_hz if readouts and rate_hz > 0 else np.nan,
        readouts=readouts or None,
    )
