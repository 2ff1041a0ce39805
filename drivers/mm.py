"""pymmcore-plus, imported without its side effects on logging and memory."""

import logging
import os

os.environ.setdefault("PYMM_LOG_FILE", "0")
os.environ.setdefault("PYMM_LOG_LEVEL", "CRITICAL")
os.environ.setdefault("PYMM_SIGNALS_BACKEND", "psygnal")
os.environ.setdefault("UNICORE_SEQUENCE_BUFFER_MB", "1")
_root_level = logging.getLogger().level

from pymmcore import CMMCore  # noqa: E402
from pymmcore_plus.experimental.unicore import (  # noqa: E402
    CameraDevice,
    ShutterDevice,
    StageDevice,
    StateDevice,
    UniMMCore,
    XYStageDevice,
)

logging.getLogger().setLevel(_root_level)

__all__ = [
    "CMMCore",
    "CameraDevice",
    "ShutterDevice",
    "StageDevice",
    "StateDevice",
    "UniMMCore",
    "XYStageDevice",
]
