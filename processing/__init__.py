"""Calibration, lifetime fitting, SiSIFUS and the worker."""
