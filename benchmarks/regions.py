"""How well a region's lifetime and its error hold. Run ``python benchmarks/regions.py [cells] [discs]``."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_table
from viewer import simulated_run

from flimfuse.runs.inspection import Inspection

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from region_trials import DYES, cells_trial


def cells(folder):
    """Still cells, drawn photon by photon, through ``flimfuse upsample``."""
    rows = []
    for dye in DYES:
        for photons, frames in ((5, 100), (30, 30), (150, 12), (1000, 6)):
            trial = cells_trial(folder / f"{dye}{photons}", dye, photons, frames, seed=photons)
            rows.append([dye, photons, *(f"{ratio:.2f}" for ratio in trial[:3]), f"{trial.coverage:.0%}"])
    header = [
        "Decay",
        "Photons",
        "Difference / truth",
        "Error / scatter",
        "Photon noise / scatter",
        "Coverage",
    ]
    print_table(header, rows)


def discs(folder):
    """Discs of 6 to 60 pixels' radius on the simulated rig, against the mean over all their pixels."""
    rng, (y, x), rows, levels = np.random.default_rng(0), np.indices((192, 256)), [], (5, 40, 150, 1000)
    for scene in ("fret-cells", "uniform", "unrelated", "membranes", "beads"):
        covered = {photons: [] for photons in levels}
        for photons in levels:
            for seed in range(11, 14):
                light = {"photons": photons, "readout_hz": 400_000, "motion_px_s": 0}
                run, rig = simulated_run(
                    folder / f"{scene}{photons}-{seed}", 1, scene=scene, seed=seed, **light
                )
                truth = rig.truth(run.results.registrations[0], 0.0)
                places = zip(
                    rng.uniform(0, 192, 60), rng.uniform(0, 256, 60), np.geomspace(6, 60, 60), strict=True
                )
                masks = [np.hypot(y - cy, x - cx) < radius for cy, cx, radius in places]
                covered[photons] += [
                    abs(mean.lifetime - np.average(truth.lifetime[mask], weights=truth.brightness[mask]))
                    < 1.96 * mean.lifetime_std
                    for mask, mean in zip(masks, Inspection(run[0]).means(masks), strict=True)
                    if mean.samples
                ]
        rows.append([scene, *(f"{np.mean(hits):.0%}" for hits in covered.values())])
    print_table(["Scene", *(f"{photons:,} photons" for photons in levels)], rows)


if __name__ == "__main__":
    parts = {"cells": cells, "discs": discs}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(prefix="flimfuse-") as temporary:
            parts[name](Path(temporary))
