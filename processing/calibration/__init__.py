"""Sensor calibration from dark and uniform exposures."""
