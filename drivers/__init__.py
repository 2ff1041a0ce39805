"""Detector drivers: the SPAD protocol and the Micro-Manager camera."""
