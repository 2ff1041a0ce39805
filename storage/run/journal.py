"""The append-only list of everything that is committed to a run: JSON lines, each with a checksum."""

import json
import os
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from flimfuse.core.errors import FlimfuseError
from flimfuse.storage.disk import sync, write_file
from flimfuse.storage.run.records import Record

JOURNAL = Path("records", "journal.jsonl")
_RECORD: TypeAdapter[Record] = TypeAdapter(Record)


def _line(body: bytes) -> bytes:
    return b'{"crc32":"%08x","record":%s}' % (zlib.crc32(body), body)


_BODY = slice(len(_line(b"")) - 1, -1)


def as_lines(*records: Record) -> bytes:
    return b"".join(_line(record.model_dump_json().encode()) + b"\n" for record in records)


class JournalReader:
    """Follows a journal as it grows.

    ``offset`` is the end of the last whole line read, and ``damaged`` numbers the bad lines, from 1.
    """

    def __init__(self, run: Path) -> None:
        self._path = run / JOURNAL
        self.offset = self._lines = 0
        self.damaged: list[int] = []

    def read(self) -> Iterator[Record]:
        """The records added since the last call. A line that a crash cut short was never committed."""
        if self._path.stat().st_size == self.offset:
            return
        with self._path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self.offset, self._lines = self.offset + len(line), self._lines + 1
                line = line.rstrip(b"\r\n")  # a copy in text mode changes the endings alone
                if line == _line(line[_BODY]):
                    yield self._record(line[_BODY])
                else:
                    self.damaged.append(self._lines)

    def _record(self, body: bytes) -> Record:
        try:
            return _RECORD.validate_json(body)
        except ValidationError as error:
            raise FlimfuseError(
                f"Line {self._lines} of {self._path} is a {json.loads(body).get('kind')} record that this "
                f"flimfuse cannot read ({error.errors()[0]['msg']}). Upgrade it."
            ) from None


class JournalWriter:
    """Appends from any thread, starting at ``offset``. It follows its file if the run is moved."""

    def __init__(self, run: Path, offset: int) -> None:
        self._path = run / JOURNAL
        self._file = self._path.open("r+b", buffering=0)
        self._opened = self._path.stat()
        self._offset = self._file.seek(offset)
        self._torn = self._file.read()
        self._lock = threading.Lock()

    @property
    def moved(self) -> bool:
        """Whether the run is no longer where it was opened."""
        try:
            return not os.path.samestat(self._opened, self._path.stat())
        except (FileNotFoundError, NotADirectoryError):
            return True

    def append(self, *records: Record) -> None:
        """Return once the records are on the disk itself. After a failure, none of them is in the journal."""
        data = as_lines(*records)
        with self._lock:
            if self._torn:  # kept, since it may be damage and not a crash
                write_file(self._path.with_name(f"torn-at-{self._offset}.txt"), self._torn)
                self._file.truncate(self._offset)
                self._torn = b""
            try:
                self._file.seek(self._offset)
                written = 0
                while written < len(data):
                    written += self._file.write(data[written:])
            except OSError:
                self._file.truncate(self._offset)
                raise
            self._offset += written
        sync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
