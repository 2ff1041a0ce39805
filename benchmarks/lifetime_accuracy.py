"""Bias, spread and stated error of the default fit, beside flimlib and phasorpy on the same cubes.

Each cube has 128×128 pixels of one lifetime, and the peers fit the first 4,096 of them.
"""

import itertools

import numpy as np
from common import print_table
from lifetime_decays import PERIOD_NS, cramer_rao, decay, flimlib_marquardt, gaussian_irf, phasorpy_lifetime

from flimfuse.processing.lifetime import fit_lifetime

BINS = 256
EDGES = np.linspace(0, PERIOD_NS, BINS + 1)
TIMING = {"bin_width_ns": PERIOD_NS / BINS, "period_ns": PERIOD_NS}


def scores(centre, spread, truth, bound):
    return [f"{100 * (centre / truth - 1):+.1f}%", f"{spread / bound:.2f}"]


def moments(lifetimes):
    return np.nanmean(lifetimes), np.nanstd(lifetimes)


def quantiles(lifetimes):
    """The median and half the central 68% range, which forgive a peer its failed fits."""
    low, middle, high = np.nanpercentile(lifetimes, [15.87, 50, 84.13])
    return middle, (high - low) / 2


def main():
    rng, irf, rows, lost = np.random.default_rng(0), gaussian_irf(EDGES), [], 0
    for photons, share, truth in itertools.product((100, 300, 3000), (0, 0.05), (0.3, 1, 2.5, 6)):
        background = share * photons / BINS
        counts = rng.poisson(photons * decay(truth, EDGES) + background, (128, 128, BINS)).astype(np.uint16)
        bound = cramer_rao(truth, photons, background, EDGES)
        fit, blind = fit_lifetime(counts, irf=irf, **TIMING), fit_lifetime(counts, **TIMING)
        lost += np.isnan(fit.lifetime).sum()
        stated = np.nanmean(fit.lifetime_std) / np.nanstd(fit.lifetime)
        start, step = irf.argmax() + 6, TIMING["bin_width_ns"]
        tail = flimlib_marquardt(counts[:32], step, start, min(BINS, start + int(6 * truth / step)), truth)()
        row = [photons, f"{share:.0%}", truth, *scores(*moments(fit.lifetime), truth, bound), f"{stated:.2f}"]
        for found in (
            moments(blind.lifetime),
            quantiles(tail),
            quantiles(phasorpy_lifetime(counts[:32], irf)),
        ):
            row.append(", ".join(scores(*found, truth, bound)))
        rows.append(row)
    header = ["Photons", "Background", "ns", "Bias", "Spread / bound", "Stated / real"]
    print_table([*header, "With no IRF", "flimlib", "phasorpy"], rows)
    print(f"Pixels left NaN: {lost} of {len(rows) * 128**2:,}")


if __name__ == "__main__":
    main()
