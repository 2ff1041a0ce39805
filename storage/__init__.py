"""The OME-Zarr run, file readers and pictures."""
