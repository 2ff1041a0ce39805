"""τ-Net's training and its speed beside SciPy's least squares, and SRI-Net's speed beside bicubic's."""

import os
import tempfile
from functools import partial

import cv2
import numpy as np
from common import print_table, times_ms
from scipy.optimize import curve_fit

import flimfuse
from flimfuse.simulators import semi_synthetic as paper
from flimfuse.simulators.drawn_cells import draw_cells

IRF, TIMES = paper.paper_irf(), paper.EDGES_NS[:-1]
TIMING = {"bin_width_ns": paper.BIN_WIDTH_NS, "period_ns": paper.PERIOD_NS, "irf": IRF}


def decay(times, *values):
    """A sum of exponentials, given as amplitude and lifetime in turn, convolved with the response."""
    parts = zip(values[::2], values[1::2], strict=True)
    return np.convolve(sum(height * np.exp(-times / tau) for height, tau in parts), IRF[:32])[: len(times)]


def least_squares(counts, **options):
    for histogram in counts:
        curve_fit(decay, TIMES, histogram, [histogram.max(), 2.0], **options)


def main():
    counts = paper.random_decays(256 * 256, (100, 1000))[0]
    flimfuse.fit_lifetime(counts, **TIMING)
    learnt = partial(flimfuse.fit_lifetime, counts, **TIMING, method="tau-net")
    print(f"First use of τ-Net, with torch's import: {times_ms(learnt, 1, 0)[0] / 1000:.1f} s\n")
    ours = 1000 * np.median(times_ms(learnt, 7)) / len(counts)
    rows = [["τ-Net, the whole of `fit_lifetime`", f"{ours:.2f}", ""]]
    for name, options in [("bounded", {"bounds": ([0, 0.05], [np.inf, 20])}), ("unbounded", {})]:
        theirs = np.median(times_ms(partial(least_squares, counts[:250], **options), 3)) * 4
        rows.append([f"`curve_fit`, one exponential, {name}", f"{theirs:.0f}", f"{theirs / ours:.0f}"])
    print_table(["Fit", "µs a pixel", "τ-Net is faster by"], rows)

    cube = paper.bin_cube(paper.cell_cube(draw_cells((256, 256)))[0], 4)
    small = flimfuse.fit_lifetime(cube, **TIMING).lifetime
    large = np.tile(small, (8, 8))
    jobs = {
        "64 × 64 map": (partial(flimfuse.enlarge_lifetime, small), 10),
        "64 × 64 × 256 cube": (partial(flimfuse.enlarge_lifetime, cube, **TIMING), 10),
        "512 × 512 map": (partial(flimfuse.enlarge_lifetime, large), 1),
        "64 × 64 map, bicubic": (partial(cv2.resize, small, (256, 256), interpolation=cv2.INTER_CUBIC), 10),
    }
    rows = [[name, f"{np.median(times_ms(*job)):.1f}"] for name, job in jobs.items()]
    print_table(["Input, at 4×", "Median (ms)"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FLIMFUSE_CACHE"]:
        main()
