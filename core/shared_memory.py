"""Memory that a daemon shares with a worker on its own machine, so that large arrays need no socket.

It has no name in any folder, and ends with the last process that holds it. Each direction has a room for
each job that can be under way, used in turn: a worker answers in order, so the oldest room is free by then.
"""

import mmap
import os
import re
import secrets
import sys
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

ALIGNMENT = 64
_ROOM_BYTES = 2**25  # holds a full-size double scan; what does not fit goes through the socket
_NAME = re.compile(r"(flimfuse-[0-9a-f]{32})(?:/([0-9]+)/([0-9]+))?")


class SharedMemory:
    """One end's view: the ``whole``, which begins with its name, and the ``room`` for its next message."""

    def __init__(self, name: str, memory: mmap.mmap, side: int) -> None:
        self.name, self.whole = name, np.frombuffer(memory, np.uint8)
        self._starts = deque(range(ALIGNMENT + side * _ROOM_BYTES, len(memory), 2 * _ROOM_BYTES))

    @classmethod
    def create(cls, credit: int) -> Self | None:
        """The daemon's end. None where the system has no such memory."""
        name = token = f"flimfuse-{secrets.token_hex(16)}"
        with suppress(OSError, AttributeError):
            if sys.platform == "win32":
                memory = mmap.mmap(-1, _size(credit), token)
            else:
                descriptor = os.memfd_create(token)
                os.ftruncate(descriptor, _size(credit))
                name, memory = f"{token}/{os.getpid()}/{descriptor}", mmap.mmap(descriptor, 0)
                weakref.finalize(memory, os.close, descriptor)
            memory.write(token.encode())
            return cls(name, memory, 0)
        return None

    @classmethod
    def attach(cls, name: str, credit: int) -> Self | None:
        """The worker's end. None if the daemon is on another machine, or is another user's."""
        if not (parts := _NAME.fullmatch(name)):
            return None
        with suppress(OSError, ValueError):
            if sys.platform == "win32":
                memory = mmap.mmap(-1, _size(credit), parts[1])  # which is empty if there was none
            else:
                link = Path(f"/proc/{parts[2]}/fd/{parts[3]}")
                if link.readlink().name != f"memfd:{parts[1]} (deleted)":
                    return None
                with link.open("r+b") as file:
                    memory = mmap.mmap(file.fileno(), _size(credit))
            if memory.read(len(parts[1])) == parts[1].encode():
                return cls(name, memory, 1)
        return None

    @property
    def room(self) -> range:
        return range(self._starts[0], self._starts[0] + _ROOM_BYTES)

    def move_on(self) -> None:
        """Once a job or an answer is sent."""
        self._starts.rotate()


def _size(credit: int) -> int:
    return ALIGNMENT + 2 * credit * _ROOM_BYTES
