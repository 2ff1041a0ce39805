"""Sensor calibration from dark and uniform exposures."""

from flimfuse.processing.calibration.camera import calibrate_camera
from flimfuse.processing.calibration.spad import calibrate_spad

__all__ = ["calibrate_camera", "calibrate_spad"]
