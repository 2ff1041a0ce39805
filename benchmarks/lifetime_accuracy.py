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


def scores(lifetimes, truth, bound):
    """Bias and spread. Failures, and values beyond ten times the truth, are left out."""
    kept = lifetimes[(lifetimes > 0) & (lifetimes < 10 * truth)].astype(float)
    return [f"{100 * (kept.mean() / truth - 1):+.1f}%", f"{kept.std() / bound:.2f}"]


def main():
    rng, irf, rows, lost = np.random.default_rng(0), gaussian_irf(EDGES), [], 0
    for photons, share, truth in itertools.product((100, 300, 3000), (0, 0.05), (0.3, 1, 2.5, 6)):
        background = share * photons / BINS
        counts = rng.poisson(photons * decay(truth, EDGES) + background, (128, 128, BINS)).astype(np.uint16)
        bound = cramer_rao(truth, photons, background, EDGES)
        fit, blind = fit_lifetime(counts, irf=irf, **TIMING), fit_lifetime(counts, **TIMING)
        lost += np.isnan(fit.lifetime).sum()
        stated = np.nanmean(fit.lifetime_std) / np.nanstd(fit.lifetime)
        tail = flimlib_marquardt(counts[:32], TIMING["bin_width_ns"], irf.argmax() + 6, BINS, truth)()
        row = [photons, f"{share:.0%}", truth, *scores(fit.lifetime, truth, bound), f"{stated:.2f}"]
        for lifetimes in (blind.lifetime, tail, phasorpy_lifetime(counts[:32], irf)):
            row.append(", ".join(scores(lifetimes, truth, bound)))
        rows.append(row)
    header = ["Photons", "Background", "ns", "Bias", "Spread / bound", "Stated / real"]
    print_table([*header, "With no IRF", "flimlib", "phasorpy"], rows)
    print(f"Pixels left NaN: {lost} of {len(rows) * 128**2:,}")


if __name__ == "__main__":
    main()
