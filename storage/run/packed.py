"""A run packed into one ZIP file, seen as the folder that it was, so that every reader serves both."""

import copy
import errno
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self


def seen_as_folder(path: Path) -> Path:
    """A path that leads into the file, if it is a ZIP file, and otherwise the path itself."""
    if not (path.suffix.lower() == ".zip" and path.is_file()):
        return path
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise OSError(errno.EIO, "it is damaged, cut short or not a ZIP file", str(path)) from error
    folders: dict[str, set[str]] = {}
    for name in archive.namelist():
        while name:
            name, _, member = name.rstrip("/").rpartition("/")
            folders.setdefault(name, set()).add(member)
    shared = {"_archive": archive, "_folders": folders, "_top": path.absolute().parts}
    return type("Packed", (PackedPath,), shared)(path)  # paths made from this one inherit only its class


class PackedPath(type(Path())):  # type: ignore[misc]
    """As much of a path as readers use. It cannot be written to."""

    _archive: ClassVar[zipfile.ZipFile]
    _folders: ClassVar[dict[str, set[str]]]
    _top: ClassVar[tuple[str, ...]]

    def is_dir(self) -> bool:
        return self._member in self._folders

    def is_file(self) -> bool:
        folder, _, name = self._member.rpartition("/")
        return name in self._folders.get(folder, ()) and not self.is_dir()

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in self._folders[self._member])

    def stat(self, **_: Any) -> Any:
        return SimpleNamespace(st_size=self._entry().file_size) if self._member else Path(self).stat()

    def open(self, mode: str = "r", *_: Any, **__: Any) -> Any:
        if mode != "rb":
            raise OSError(errno.EROFS, "it is packed. Unzip it to change it", str(self))
        entry = copy.copy(self._entry())
        del entry.CRC  # a run has checksums of its own, with which one bad byte spoils less than a file
        try:
            with self._archive.open(entry) as file:
                return io.BytesIO(file.read())
        except zipfile.BadZipFile as error:
            raise OSError(errno.EIO, "its entry in the ZIP file is damaged", str(self)) from error

    def read_text(self, encoding: str, **_: Any) -> str:
        return self.read_bytes().decode(encoding)

    @property
    def _member(self) -> str:
        return "/".join(self.absolute().parts[len(self._top) :])

    def _entry(self) -> zipfile.ZipInfo:
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        return self._archive.getinfo(self._member)
