"""B-SIM's time, beside plain Richardson–Lucy. Run as: python benchmarks/b_sim_speed.py [posterior | large]"""

import resource
import sys
import time

import numpy as np
from b_sim_peers import error, reconstructed
from common import print_table
from scipy import fft

from flimfuse.simulators.structured_light import StructuredLight, filaments, lines

MICROSCOPE = StructuredLight()


def plain_round_s(recording, rounds=5):
    """One round of Richardson–Lucy that transforms every frame on the fine grid, on all cores."""
    shape = recording.truth.shape
    patterns, otf = MICROSCOPE.patterns(shape).astype("f"), fft.rfft2(MICROSCOPE.psf(shape).astype("f"))
    photons, specimen = np.maximum(recording.frames / np.float32(2) - 50, 0), np.ones(shape, "f")

    def blurred(images):
        return fft.irfft2(fft.rfft2(images, workers=-1) * otf, shape, workers=-1)

    start = time.perf_counter()
    for _ in range(rounds):
        fine = blurred(patterns * specimen)
        ratio = photons / (sum(fine[:, y::2, x::2] for y, x in np.ndindex(2, 2)) + 1e-3)
        specimen *= (patterns * blurred(ratio.repeat(2, 1).repeat(2, 2))).mean(axis=0)
    return (time.perf_counter() - start) / rounds


def row(name, specimen, peak, **settings):
    recording = MICROSCOPE.record(specimen, peak=peak, background=peak / 20)
    start = time.perf_counter()
    result = reconstructed(MICROSCOPE, recording, **settings)
    seconds, quality = time.perf_counter() - start, result.quality
    steps = (
        f"{quality['chain_steps']:.0f}, R̂ {quality['r_hat']:.2f}"
        if "r_hat" in quality
        else int(quality["steps"])
    )
    plain = f"{300 * plain_round_s(recording):.0f}"
    return (
        name,
        len(specimen),
        peak,
        steps,
        f"{seconds:.1f}",
        plain,
        f"{error(result.mean, recording.truth):.2f}",
    )


if __name__ == "__main__":
    reconstructed(MICROSCOPE, MICROSCOPE.record(filaments((96, 96)), peak=200))
    scene = filaments((800, 800))
    if "posterior" in sys.argv:
        rows = [row("filaments", scene, peak, sample=True) for peak in (1000, 40)]
    elif "large" in sys.argv:
        rows = [row("filaments", filaments((2400, 2400)), 1000)]
    else:
        pairs = lines((800, 800), tuple(x + apart for x in range(20, 790, 70) for apart in (0, 3)))
        rows = [
            row("filaments", scene, 1000),
            row("filaments", scene, 40),
            row("line pairs", pairs, 1000, supplied=True),
        ]
    print_table(["Scene", "Side", "Peak", "Steps", "Seconds", "300 plain rounds, s", "Error"], rows)
    print(f"Memory, with the simulator's: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
