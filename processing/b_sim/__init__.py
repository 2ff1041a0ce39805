"""Bayesian structured-illumination reconstruction (B-SIM), after Saurabh et al. (2025)."""

from flimfuse.processing.b_sim.fringes import Fringes
from flimfuse.processing.b_sim.reconstruct import reconstruct_sim
from flimfuse.processing.b_sim.result import SimResult

__all__ = ["Fringes", "SimResult", "reconstruct_sim"]
