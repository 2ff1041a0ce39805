"""What the benchmarks share: the reference data folder, a timer and a table printer."""

import os
import time
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("FLIMFUSE_DATA", Path(__file__).parents[2] / "shared" / "data"))


def times_ms(work, repeats=20, warm_up=1):
    """Wall times of ``work()`` in milliseconds, after it has been run to warm up."""
    for _ in range(warm_up):
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return np.array(times)


def print_table(header, rows):
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()
