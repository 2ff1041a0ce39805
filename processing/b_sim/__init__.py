"""Bayesian structured-illumination reconstruction (B-SIM), after Saurabh et al. (2025).

``reconstruct`` imports torch, so it is left out of here: the daemon reads this package's options.
"""
