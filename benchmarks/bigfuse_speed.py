"""BigFUSE's time for one pair, and the command's time and memory: ``bigfuse_speed.py [SLICES...]``."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import tifffile
from bigfuse_cases import content_fusion, texture, wavelet_fusion
from common import print_table, times_ms

from flimfuse import fuse_views
from flimfuse.simulators.light_sheet import dual_views

SHAPE = (2048, 2048)


def pair(top, bottom):
    turned = [np.ascontiguousarray(view.T) for view in (top, bottom)]
    works = {
        "BigFUSE": lambda: fuse_views(top, bottom),
        "BigFUSE, lit from the left": lambda: fuse_views(*turned),
        "Wavelet": lambda: wavelet_fusion(top, bottom),
        "Content-weighted": lambda: content_fusion(top, bottom),
    }
    rows = [[name, f"{np.median(times_ms(work, 7)):.0f}"] for name, work in works.items()]
    print_table(["One pair", "ms"], rows)


def command(top, bottom, depth):
    """Seconds from start to exit, and the peak resident memory in GB."""
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, "top.tif"), Path(name, "bottom.tif")]
        for path, view in zip(paths, (top, bottom), strict=True):
            slices = (np.roll(view, z, axis=1) for z in range(depth))
            tifffile.imwrite(path, slices, shape=(depth, *SHAPE), dtype="uint16", bigtiff=True)
        start, peak = time.perf_counter(), 0
        arguments = [sys.executable, "-m", "flimfuse", "fuse", *paths, "--out", Path(name, "out.ome.zarr")]
        with psutil.Popen(arguments, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.01)
        assert process.returncode == 0
        return f"{time.perf_counter() - start:.1f}", f"{peak / 1e9:.2f}"


if __name__ == "__main__":
    views = dual_views(texture("clouds", SHAPE, np.random.default_rng(0)))
    top, bottom = (np.rint(view).astype(np.uint16) for view in (views.top, views.bottom))
    pair(top, bottom)
    depths = [int(depth) for depth in sys.argv[1:]] or [1, 16, 96]
    print_table(["Slices", "s", "GB"], [[depth, *command(top, bottom, depth)] for depth in depths])
