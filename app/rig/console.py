"""Ending cleanly when a console window is closed on Windows.

Windows tells a process on a thread of its own, and kills it as soon as that thread returns, or after five
seconds. Python's handler returns at once, before any ``finally`` has closed the shutter. This one waits.
"""

import ctypes
import signal
import sys
import threading
from functools import cache

_CTRL_CLOSE_EVENT = 2


def _on_event(event: int) -> bool:
    if event == _CTRL_CLOSE_EVENT:
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait()  # until the main thread ends the process
    return False  # Ctrl-C and Ctrl-Break go on to Python's handler


@cache
def interrupt_on_close() -> object:
    """From now on, closing the window acts as Ctrl-C. The cache keeps the callback that is returned alive."""
    callback = None
    if sys.platform == "win32":
        callback = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(_on_event)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(callback, True)
    return callback
