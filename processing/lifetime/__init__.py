"""Lifetime estimation from photon histograms."""

from flimfuse.processing.lifetime.fit import METHODS, fit_lifetime, method_maps, warm_up
from flimfuse.processing.lifetime.result import LifetimeFit

__all__ = ["METHODS", "LifetimeFit", "fit_lifetime", "method_maps", "warm_up"]
