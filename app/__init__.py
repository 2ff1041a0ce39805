"""Widefield fluorescence lifetime imaging with image-fusion upsampling."""
