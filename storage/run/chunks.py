"""Writing one time point as its Zarr chunk, past the page cache.

Through the cache, as tensorstore writes, a megabyte costs more processor time than compressing it does.
"""

import errno
import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import LifoQueue

import blosc
import google_crc32c
import numpy as np

from flimfuse.storage.run.zarr_io import blosc_settings

_SECTOR = 4096
_SHUFFLES = {"shuffle": blosc.SHUFFLE, "bitshuffle": blosc.BITSHUFFLE}
blosc.set_releasegil(True)
blosc.set_nthreads(1)  # the writer has a thread for each chunk


class ChunkWriter:
    """Writes many chunks at once, of which only ``compressing`` hold a processor and its working memory."""

    def __init__(self, compressing: int) -> None:
        self._threads = ThreadPoolExecutor(8, "chunks")
        self._scratch: LifoQueue[np.ndarray] = LifoQueue()
        for _ in range(compressing):
            self._scratch.put(np.empty(0, np.uint8))

    def start(self, array: Path, index: int, image: np.ndarray, dtype: np.dtype) -> Future[None]:
        """The future is done once time point ``index`` of the ``array`` is on the disk itself."""

        def write() -> None:
            sectors, size = self._encoded(image, dtype)
            _put(array.joinpath("c", str(index), *"0" * image.ndim), sectors, size, image.ndim + 2)

        return self._threads.submit(write)

    def close(self) -> None:
        """Wait for the writes under way."""
        self._threads.shutdown()
        self._scratch = LifoQueue()

    def _encoded(self, image: np.ndarray, dtype: np.dtype) -> tuple[memoryview, int]:
        scratch, size = self._scratch.get(), image.size * dtype.itemsize
        try:
            if image.dtype != dtype or not image.flags.c_contiguous:
                scratch = scratch if len(scratch) >= size else np.empty(size, np.uint8)
                converted = scratch[:size].view(dtype).reshape(image.shape)
                converted[:], image = image, converted
            return _in_sectors(_compressed(image))
        finally:
            self._scratch.put(scratch)


def _put(path: Path, sectors: memoryview, size: int, folders: int) -> None:
    """Make a file appear whole, and sync so many ``folders`` above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        _write(partial, sectors, size, getattr(os, "O_DIRECT", 0))
    except OSError as error:
        if error.errno != errno.EINVAL:  # how a file system refuses direct writes
            raise
        _write(partial, sectors, size, 0)
    partial.replace(path)
    if hasattr(os, "O_DIRECTORY"):  # Windows journals its folders by itself
        for folder in path.parents[:folders]:
            _sync_folder(folder)


def _compressed(image: np.ndarray) -> bytes:
    how, data = blosc_settings(image.dtype), image.data.cast("B")
    return blosc.compress(data, how["typesize"], how["clevel"], _SHUFFLES[how["shuffle"]], how["cname"])


def _in_sectors(body: bytes) -> tuple[memoryview, int]:
    """The body and its checksum in a buffer that starts and ends on a sector, and their length."""
    checksum = google_crc32c.value(body).to_bytes(4, "little")
    size = len(body) + len(checksum)
    room = np.empty(size + 2 * _SECTOR, np.uint8)
    sectors = room[-room.ctypes.data % _SECTOR :][: size + -size % _SECTOR]
    sectors[: len(body)] = np.frombuffer(body, np.uint8)
    sectors[len(body) : size], sectors[size:] = list(checksum), 0
    return sectors.data, size


def _write(path: Path, data: memoryview, size: int, flags: int) -> None:
    with open(path, "wb", 0, opener=lambda name, usual: os.open(name, usual | flags, 0o666)) as file:
        while data:
            data = data[file.write(data) :]
        file.truncate(size)
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
