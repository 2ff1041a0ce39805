"""Text files."""

from pathlib import Path

from flimfuse.core.errors import FlimfuseError

MAX_TEXT_BYTES = 2**24


def read_text(path: Path) -> str:
    """A UTF-8 file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise FlimfuseError(
                f"{path} is larger than the {MAX_TEXT_BYTES // 2**20} MB allowed for a text file."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FlimfuseError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FlimfuseError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
