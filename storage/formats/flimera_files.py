"""HDF5 files from HORIBA's EzTime: photon streams and exported histograms of a FLIMera."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.formats.array_files import hdf5_datasets
from flimfuse.storage.formats.dataset import Dataset

SENSOR_SHAPE = (192, 128)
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
    shape = tuple(int(attributes[name]) for name in ("Height", "Width", "NumberOfBins"))
    return Dataset(
        item.name[1:],
        shape,
        lambda: item[()].reshape(shape),
        bin_axis=-1,
        bin_width_ns=_bin_width_ns(attributes),
    )


def _stream(item: h5py.Dataset) -> Dataset:
    attributes = _attributes(item)
    first = int(attributes.get("BinRangeLowerBounds", 0))
    shape = (*SENSOR_SHAPE, int(attributes.get("BinRangeUpperBounds", _CODES - 1)) + 1 - first)

    def blocks() -> Iterator[np.ndarray]:
        return (item[start : start + 2**22].astype(np.uint32) for start in range(0, len(item), 2**22))

    def photons() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each photon's pixel and bin."""
        for words in blocks():
            words = words[words >> 28 == _PHOTON].astype(np.int32)
            row, column, time = words >> 8 & 0xFF, words & 0xFF, (words >> 16 & 0xFFF) - first
            if (row >= shape[0]).any() or (column >= shape[1]).any():
                raise FlimfuseError(f"{item.file.filename} holds photons from outside a 192×128 sensor.")
            if (wanted := (time >= 0) & (time < shape[2])).any():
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
        exposure_ms=1000 * readouts / rate_hz if readouts and rate_hz > 0 else np.nan,
        readouts=readouts or None,
    )
