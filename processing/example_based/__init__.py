"""Example-based super-resolution: a sharp picture assembled from a library of blurred and sharp patches."""

from flimfuse.processing.example_based.result import Sharpened
from flimfuse.processing.example_based.sharpen import sharpen_by_example

__all__ = ["Sharpened", "sharpen_by_example"]
