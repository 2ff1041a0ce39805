"""Hardware autofocus, such as Nikon's PFS, Zeiss's Definite Focus or ASI's CRISP."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from flimfuse.core.errors import FlimfuseError
from flimfuse.drivers.device_errors import device_errors
from flimfuse.drivers.microscope import Microscope

_TRIES = 3
"""As many as useq's own action allows."""


class FocusLost(FlimfuseError):
    """An autofocus did not find the specimen."""


class HardwareAutofocus(Protocol):
    def focus(self, offset: float | None, offset_device: str | None) -> None:
        """Move the focus drive to the specimen, after setting the ``offset`` if there is one."""

    def released(self) -> AbstractContextManager[None]:
        """Switch continuous focusing off for a while, since it would fight every move in z."""


class CoreAutofocus:
    """The configuration's default autofocus device."""

    def __init__(self, microscope: Microscope) -> None:
        self._core = microscope.core

    def focus(self, offset: float | None, offset_device: str | None) -> None:
        core = self._core
        with device_errors(f"set the autofocus offset to {offset}"):
            if offset is not None and offset_device:
                core.setPosition(offset_device, offset)
                core.waitForDevice(offset_device)
            elif offset is not None:
                core.setAutoFocusOffset(offset)
        for tries_left in reversed(range(_TRIES)):
            try:
                core.fullFocus()
                core.waitForDevice(core.getAutoFocusDevice())
                core.waitForDevice(core.getFocusDevice())
                return
            except RuntimeError as error:
                if not tries_left:
                    raise FocusLost(" ".join(str(error).split())) from error

    @contextmanager
    def released(self) -> Iterator[None]:
        with device_errors("switch continuous focusing off"):
            if engaged := self._core.isContinuousFocusEnabled():
                self._core.enableContinuousFocus(False)
        try:
            yield
        finally:
            if engaged:
                with device_errors("switch continuous focusing on again"):
                    self._core.enableContinuousFocus(True)
