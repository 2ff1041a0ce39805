"""Bayesian structured-illumination reconstruction (B-SIM), after Saurabh et al. (2025)."""
