"""SiSIFUS: single-sample image-fusion upsampling of sparse lifetime samples, guided by an intensity image."""

from flimfuse.processing.sisifus.interpolation import interpolate
from flimfuse.processing.sisifus.presets import PRESETS, Upsampled, upsample, warm_up

__all__ = ["PRESETS", "Upsampled", "interpolate", "upsample", "warm_up"]
