"""Lifetimes from photon histograms."""
