"""Blosc chunks with bit shuffle and LZ4, which any Zarr reader opens, at the rate of the sensors."""
