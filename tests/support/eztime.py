"""FLIMera files, written word by word from the published layout."""

import h5py
import numpy as np


def stream_words(photons, frames=3):
    """``photons`` are (row, column, code). Markers and padding are mixed in."""
    words = [2 << 28 | code << 16 | row << 8 | column for row, column, code in photons]
    start, end, trigger = 0xF001_0000, 0xF002_0000, 0xF010_0000
    parts = [[start, *words[i::frames], 0, trigger, end] for i in range(frames)]
    return np.array([word for part in parts for word in part], np.uint32)


def write_stream(path, photons, **attributes):
    with h5py.File(path, "w") as file:
        stream = file.create_dataset("Streams/Photon", data=stream_words(photons))
        for name, value in ({"TimePerBin": 41.1e-12, "FrameRateHz": 15000.0} | attributes).items():
            stream.attrs[name] = np.array([value])
    return path


def write_histogram(path, counts, group="FLIM", **attributes):
    with h5py.File(path, "w") as file:
        flim = file.create_group(group)
        flim["Histogram"], flim["Intensity"] = counts.ravel(), counts.sum(axis=-1)
        flim["Lifetime"] = np.zeros(counts.shape[:2])
        for name, value in zip(("Height", "Width", "NumberOfBins"), counts.shape, strict=True):
            flim.attrs[name] = np.array([value])
        flim.attrs["TimePerBin"] = np.array([37.4e-12])
        flim.attrs.update({name: np.array([value]) for name, value in attributes.items()})
    return path
