"""Measurements on stored frames: decays and regions."""
