"""Files that appear whole and survive a power cut, and errors that name their cause."""

import errno
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from flimfuse.core.errors import FlimfuseError

_SECTOR = 4096
_DIRECT = getattr(os, "O_DIRECT", 0)
_DIRECT_FROM = 2**16  # smaller files cost the same through the page cache
_HELD_S = 3.5  # a virus scanner lets go of a file within this
_RETRY_S = 0.01  # often, to find a gap between the files of a reader that never rests


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal into one that names the path and the cause."""
    try:
        yield
    except OSError as error:
        raise FlimfuseError(f"Cannot write to {path}: {error.strerror or error}.") from error


def refuse_existing(path: Path) -> None:
    """Stop before any work if an output is in the way."""
    with writing(path):
        try:
            path.lstat()
        except FileNotFoundError:
            return
    raise FlimfuseError(f"{path} already exists, and is never overwritten. Choose another name.")


def write_file(path: Path, *parts: bytes | memoryview) -> None:
    """Replace a file with these parts. Its folder must exist, so one that was moved is never made again."""
    draft = path.with_name(f"{os.urandom(4).hex()}.partial")  # two may replace one file at once
    try:
        if not (_DIRECT and sum(map(len, parts)) >= _DIRECT_FROM and _write_directly(draft, parts)):
            with draft.open("wb") as file:
                file.writelines(parts)
                file.flush()
                sync(file.fileno())
        rename(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()  # it holds space that a full disk needs
        raise


def read_file(path: Path) -> np.ndarray:
    """A file's bytes. Like ``write_file``, it goes past the page cache where it can."""
    if _DIRECT and (size := path.stat().st_size) >= _DIRECT_FROM:
        sectors = _sectors(size)
        with suppress(OSError), open(path, "rb", 0, opener=_open_directly) as file:
            if file.readinto(sectors.data) == size:
                return sectors[:size]
    return np.frombuffer(path.read_bytes(), np.uint8)


@contextmanager
def drafting(out: Path, ending: str = "", outside: Path | None = None) -> Iterator[Path]:
    """A path to write in place of ``out``, which must be new, and appears only once it is whole.

    It has this ``ending``, and ``out`` must lie ``outside`` that folder.
    """
    refuse_existing(out)
    if outside and out.resolve().is_relative_to(Path(outside).resolve()):
        raise FlimfuseError(f"{out} would lie inside {outside}. Choose a place outside it.")
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=".flimfuse-", dir=out.parent, ignore_cleanup_errors=True
        ) as folder:
            yield (draft := Path(folder, f"draft{ending}"))
            refuse_existing(out)
            rename(draft, out)


def files_under(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        yield from files_under(path) if path.is_dir() else [path]


def make_folder(path: Path) -> None:
    """Make a folder inside one that exists, unless it is there."""
    if not path.is_dir():
        path.mkdir(exist_ok=True)
        _sync_folder(path.parent)


def rename(source: Path, target: Path) -> None:
    """Move a file or a folder, once no other program holds it."""
    _once_let_go(lambda: source.replace(target))
    for folder in {target.parent, source.parent}:
        _sync_folder(folder)


def remove_tree(folder: Path) -> None:
    """Delete a folder and all in it, once no other program holds it."""
    _once_let_go(lambda: shutil.rmtree(folder))


def sync(descriptor: int) -> None:
    """Return once a file is on the drive itself. On macOS, ``fsync`` stops at the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL):  # as network shares refuse it
                raise
    os.fsync(descriptor)


def _once_let_go(change: Callable[[], object]) -> None:
    """Windows refuses to move or delete a file that is open, or a folder above it, so this tries again."""
    deadline = time.monotonic() + _HELD_S
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            change()
            return
        time.sleep(_RETRY_S)
    change()


def _write_directly(path: Path, parts: tuple[bytes | memoryview, ...]) -> bool:
    """Write past the page cache, at a quarter of the processor time. False if the file system cannot."""
    size = sum(map(len, parts))
    sectors = _sectors(size)
    np.concatenate([np.frombuffer(part, np.uint8) for part in parts], out=sectors[:size])
    sectors[size:], left = 0, sectors.data
    try:
        with open(path, "wb", 0, opener=_open_directly) as file:
            while left:
                left = left[file.write(left) :]
            file.truncate(size)
            sync(file.fileno())
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return False
    return True


def _open_directly(name: str, flags: int) -> int:
    return os.open(name, flags | _DIRECT, 0o666)


def _sectors(size: int) -> np.ndarray:
    """Room for so many bytes in whole sectors, which a drive can reach by itself."""
    room = np.empty(size + 2 * _SECTOR, np.uint8)
    return room[-room.ctypes.data % _SECTOR :][: size + -size % _SECTOR]


def _sync_folder(folder: Path) -> None:
    if hasattr(os, "O_DIRECTORY"):  # Windows journals its folders by itself
        descriptor = os.open(folder, os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
