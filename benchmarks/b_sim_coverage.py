"""How often B-SIM's 95% intervals hold the truth. Run as: python benchmarks/b_sim_coverage.py"""

import numpy as np
from b_sim_peers import reconstructed
from common import print_table

from flimfuse.simulators.scenes import make_scene
from flimfuse.simulators.structured_light import StructuredLight, dip, filaments, lines

SHAPE = (128, 128)


def row(name, specimen, peak):
    microscope = StructuredLight()
    recording = microscope.record(specimen, peak=peak, background=peak / 20, seed=100)
    result, truth = reconstructed(microscope, recording, name == "line pairs", sample=True), recording.truth
    held, lit = (result.lower <= truth) & (truth <= result.upper), truth > 0.1 * np.quantile(truth, 0.99)
    wide = np.linalg.norm(result.std) / np.linalg.norm(result.mean - truth)
    chains = f"{result.quality['chain_steps']:.0f}", f"{result.quality['r_hat']:.2f}"
    split = f"{dip(result.mean, 20, 23):.0%}" if name == "line pairs" else ""
    return name, peak, f"{held[lit].mean():.1%}", f"{held.mean():.1%}", f"{wide:.1f}", *chains, split


if __name__ == "__main__":
    specimens = {"filaments": filaments(SHAPE, 100), "line pairs": lines(SHAPE, (20, 23, 84, 88))}
    specimens |= {name: make_scene(name, SHAPE).brightness for name in ("membranes", "vesicles")}
    print_table(
        ["Scene", "Peak", "Lit pixels", "All pixels", "std / error", "Steps", "R̂", "90 nm dip"],
        [row(name, specimen, peak) for name, specimen in specimens.items() for peak in (1000, 40)],
    )
