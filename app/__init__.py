"""Widefield fluorescence lifetime imaging with image-fusion upsampling.

The names below load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flimfuse.acquisition.client import Client as Client
    from flimfuse.core.calibration import CameraCalibration as CameraCalibration
    from flimfuse.core.calibration import SpadCalibration as SpadCalibration
    from flimfuse.core.cube import Cube as Cube
    from flimfuse.core.errors import FlimfuseError as FlimfuseError
    from flimfuse.export.cells import trace_cells as trace_cells
    from flimfuse.export.forms import export_run as export_run
    from flimfuse.processing.b_sim.reconstruct import reconstruct_sim as reconstruct_sim
    from flimfuse.processing.bigfuse import fuse_views as fuse_views
    from flimfuse.processing.calibration import calibrate_camera as calibrate_camera
    from flimfuse.processing.calibration import calibrate_spad as calibrate_spad
    from flimfuse.processing.calibration.reference_dye import irf_from_dye as irf_from_dye
    from flimfuse.processing.example_based import sharpen_by_example as sharpen_by_example
    from flimfuse.processing.lifetime import fit_lifetime as fit_lifetime
    from flimfuse.processing.sisifus import upsample as upsample
    from flimfuse.processing.sri_flimnet import enlarge_lifetime as enlarge_lifetime
    from flimfuse.processing.sri_flimnet import train_sri_net as train_sri_net
    from flimfuse.registration.automatic import find_registration as find_registration
    from flimfuse.runs.manage_copying import copy_frames as copy_frames
    from flimfuse.runs.manage_listing import list_runs as list_runs
    from flimfuse.runs.manage_packing import pack_run as pack_run
    from flimfuse.runs.manage_removing import remove_results as remove_results
    from flimfuse.runs.process import process_run as process_run
    from flimfuse.runs.stitch import stitch_run as stitch_run
    from flimfuse.runs.verify import verify_run as verify_run
    from flimfuse.storage.formats.text_files import read_irf as read_irf
    from flimfuse.storage.readers import read_cube as read_cube
    from flimfuse.storage.readers import read_image as read_image
    from flimfuse.storage.run.reader import open_run as open_run

_HOMES = {
    "CameraCalibration": "core.calibration",
    "Client": "acquisition.client",
    "Cube": "core.cube",
    "FlimfuseError": "core.errors",
    "SpadCalibration": "core.calibration",
    "calibrate_camera": "processing.calibration",
    "calibrate_spad": "processing.calibration",
    "copy_frames": "runs.manage_copying",
    "enlarge_lifetime": "processing.sri_flimnet",
    "export_run": "export.forms",
    "find_registration": "registration.automatic",
    "fit_lifetime": "processing.lifetime",
    "fuse_views": "processing.bigfuse",
    "irf_from_dye": "processing.calibration.reference_dye",
    "list_runs": "runs.manage_listing",
    "open_run": "storage.run.reader",
    "pack_run": "runs.manage_packing",
    "process_run": "runs.process",
    "read_cube": "storage.readers",
    "read_image": "storage.readers",
    "read_irf": "storage.formats.text_files",
    "reconstruct_sim": "processing.b_sim.reconstruct",
    "remove_results": "runs.manage_removing",
    "sharpen_by_example": "processing.example_based",
    "stitch_run": "runs.stitch",
    "trace_cells": "export.cells",
    "train_sri_net": "processing.sri_flimnet",
    "upsample": "processing.sisifus",
    "verify_run": "runs.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
