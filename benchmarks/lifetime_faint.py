"""Means over faint pixels: uniform dyes drawn photon by photon, and real cubes thinned to 5 photons a pixel.

It uses only what every release offers, so it also runs on an earlier one.
"""

import numpy as np
from common import DATA, print_table
from scipy.io import loadmat

import flimfuse
from flimfuse.core.cube import Cube
from flimfuse.processing.calibration import calibrate_spad

PERIOD_NS, BINS, PULSE_NS, JITTER_NS, SHAPE, CUBES = 12.5, 256, 1.5, 0.1, (192, 128), 6
TIMING = {"bin_width_ns": PERIOD_NS / BINS, "period_ns": PERIOD_NS}


def dye(rng, lifetime_ns, photons):
    """With 3% background."""
    size = np.prod(SHAPE)
    times = rng.normal(PULSE_NS, JITTER_NS, rng.poisson(photons * size))
    times += rng.exponential(lifetime_ns, len(times))
    times = np.append(times, rng.uniform(0, PERIOD_NS, rng.poisson(0.03 * photons * size)))
    cells = rng.integers(size, size=len(times)) * BINS + (times % PERIOD_NS / PERIOD_NS * BINS).astype(int)
    return np.bincount(cells, minlength=size * BINS).reshape(*SHAPE, BINS).astype(np.uint8)


def mean(counts, weigh, **options):
    fit = flimfuse.fit_lifetime(counts, **options)
    known = np.isfinite(fit.lifetime)
    return np.average(fit.lifetime[known], weights=weigh(fit)[known])


def uniform(rng):
    irf = np.exp(-0.5 * (((np.arange(BINS) + 0.5) * PERIOD_NS / BINS - PULSE_NS) / JITTER_NS) ** 2)
    rows = []
    for photons in (2, 5, 20):
        rows.append([photons])
        for truth in (0.5, 2.5, 5):
            cubes = (dye(rng, truth, photons) for _ in range(CUBES))
            found = [
                [mean(c, lambda f: f.lifetime_std**-2, irf=i, **TIMING) for i in (irf, None)] for c in cubes
            ]
            rows[-1].append(", ".join(f"{bias:+.1%}" for bias in np.mean(found, axis=0) / truth - 1))
    print_table(["Photons", "0.5 ns", "2.5 ns", "5 ns"], rows)


def real_cubes():
    counts = np.ascontiguousarray(loadmat(DATA / "flimera/coumarin.mat")["data_cube"][..., 3500:])
    timing = {"bin_width_ns": 0.0411, "period_ns": 20.0}
    yield "Coumarin", counts, timing
    yield "Coumarin, calibrated", counts, timing | {"calibration": calibrate_spad(Cube(counts, **timing))}
    dye_irf = flimfuse.read_cube(DATA / "tcspc/vf21_irf.sdt", period_ns=1000 / 80.5).counts.sum(axis=(0, 1))
    for name, period_ns, irf in (
        ("vf21_minus80mV.sdt", 1000 / 80.5, dye_irf),
        ("vf21_0mV.sdt", 1000 / 80.5, dye_irf),
        ("beads.sdt", 12.5, np.loadtxt(DATA / "tcspc/beads_irf.csv")[:, 1]),
        ("hazelnut.ptu", None, None),
    ):
        cube = flimfuse.read_cube(DATA / "tcspc" / name, period_ns=period_ns)
        yield name, cube.counts, {"bin_width_ns": cube.bin_width_ns, "period_ns": cube.period_ns, "irf": irf}
    yield (
        "spad.mat",
        loadmat(DATA / "spad_cmos_pair/spad.mat")["Spad"],
        {"bin_width_ns": 0.047, "period_ns": 12.5},
    )


def thinned(rng):
    rows = []
    for name, counts, options in real_cubes():
        faint, share = np.zeros_like(counts), 5 * np.count_nonzero(counts.any(axis=-1)) / counts.sum()
        whole, parts, held = mean(counts, lambda fit: fit.photons, **options), [], counts > 0
        for _ in range(CUBES):
            faint[held] = rng.binomial(counts[held].astype(int), share)
            parts.append(mean(faint, lambda fit: fit.photons, **options) / whole - 1)
        rows.append([name, f"{whole:.3f}", f"{np.mean(parts):+.1%} ± {np.std(parts, ddof=1):.1%}"])
    print_table(["Cube", "All photons, ns", "At 5 photons"], rows)


if __name__ == "__main__":
    uniform(np.random.default_rng(0))
    thinned(np.random.default_rng(0))
