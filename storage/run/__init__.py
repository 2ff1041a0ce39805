"""Our own format: the OME-Zarr run, its journal, its writer and its reader."""
