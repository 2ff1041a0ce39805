"""Scenes with a known lifetime, and detectors that look at them."""
