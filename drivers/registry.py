"""Finding SPAD drivers: any installed package adds one through an entry point."""

from importlib.metadata import entry_points

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.settings import RigSettings
from flimfuse.drivers.protocol import Detector

ENTRY_POINT_GROUP = "flimfuse.spad_drivers"


def open_spad(settings: RigSettings) -> Detector:
    """Call the entry point named by ``spad.driver`` with the rig's settings."""
    name, installed = settings.spad.driver, entry_points(group=ENTRY_POINT_GROUP)
    matches = [point for point in installed if point.name.lower() == name.strip().lower()]
    if not matches:
        raise FlimfuseError(
            f"There is no SPAD driver {name!r}. Installed: {', '.join(sorted(installed.names))}."
        )
    if len({point.value for point in matches}) > 1:
        raise FlimfuseError(
            f"Several packages call their SPAD driver {name!r}: {[point.value for point in matches]}."
        )
    try:
        return matches[0].load()(settings)
    except FlimfuseError:
        raise
    except Exception as error:  # a driver is other people's code
        raise FlimfuseError(f"The SPAD driver {name!r} did not start: {error!r}") from error
