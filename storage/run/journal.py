"""The append-only list of everything that is committed to a run: JSON lines, each with a checksum."""

import os
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter

from flimfuse.storage.run.records import Record

JOURNAL = Path("records", "journal.jsonl")
_RECORD: TypeAdapter[Record] = TypeAdapter(Record)


def _line(body: bytes) -> bytes:
    return b'{"crc32":"%08x","record":%s}\n' % (zlib.crc32(body), body)


_BODY = slice(len(_line(b"")) - 2, -2)


class JournalReader:
    """Follows a journal as it grows. ``offset`` is the end of the last whole line read."""

    def __init__(self, run: Path) -> None:
        self._path = run / JOURNAL
        self.offset = 0
        self.damaged = 0

    def read(self) -> Iterator[Record]:
        """The records added since the last call. A line that a crash cut short was never committed."""
        with self._path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self.offset += len(line)
                if line == _line(line[_BODY]):
                    yield _RECORD.validate_json(line[_BODY])
                else:
                    self.damaged += 1


class JournalWriter:
    """Appends from any thread, starting at ``offset``."""

    def __init__(self, run: Path, offset: int) -> None:
        self._file = (run / JOURNAL).open("r+b", buffering=0)
        self._offset = offset
        self._lock = threading.Lock()
        self._file.truncate(offset)

    def append(self, *records: Record) -> None:
        """Return once the records are on the disk itself. After a failure, none of them is in the journal."""
        data = b"".join(_line(record.model_dump_json().encode()) for record in records)
        with self._lock:
            try:
                self._file.seek(self._offset)
                written = 0
                while written < len(data):
                    written += self._file.write(data[written:])
            except OSError:
                self._file.truncate(self._offset)
                raise
            self._offset += written
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
