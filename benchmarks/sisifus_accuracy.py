"""Errors of the SiSIFUS presets, beside bilinear interpolation and the paper's published images.

Usage: python benchmarks/sisifus_accuracy.py [scenes] [published] [paper] [cubes] [dye] [dim] [sweep | KIND]

PRESETS=live in the environment leaves out the slow preset.
"""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
from common import DATA, print_table
from sisifus_scenes import kinds, make_case, shared_case

from flimfuse.processing.evaluation import evaluate, score
from flimfuse.processing.lifetime import fit_lifetime
from flimfuse.processing.sisifus import interpolate, upsample
from flimfuse.storage.readers import read_cube

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from dim_frames import dim_frame, dye_means

PRESETS = tuple(os.environ.get("PRESETS", "best live").split())
SAMPLES = ("convallaria", "skov3_scanned", "skov3_widefield")


def errors(case):
    """Bilinear's foreground rms error, and each preset's with the coverage of its 95% intervals."""
    results = [upsample(case.intensity, case.lifetime, case.std, case.positions, name) for name in PRESETS]
    plain = case.rms(interpolate(case.lifetime, case.truth.shape, case.positions))
    return plain, [(case.rms(result.lifetime), case.coverage(result)) for result in results]


def scenes():
    rows = []
    for name in ("organelles", "fret_cells", "unrelated", "membranes"):
        plain, found = errors(shared_case(name))
        rows.append([name, f"{plain:.3f}", *(f"{rms:.3f} ({covered:.0%})" for rms, covered in found)])
    print_table(["Scene", "Bilinear", *PRESETS], rows)


def published(presets=PRESETS):
    rows = []
    for name in SAMPLES:
        data = np.load(DATA / "sisifus" / f"{name}.npz")
        k, reference, limits = int(data["factor"]), data["reference"], data["limits"]
        raw, clipped = reference[::k, ::k], reference[::k, ::k].clip(*limits)
        images = [data["published"], interpolate(clipped, reference.shape)]
        images += [
            upsample(data["intensity"], raw if p == "paper" else clipped, preset=p).lifetime for p in presets
        ]
        scores = [score(image, reference, limits) for image in images]
        rows.append([name, k, *(f"{s.psnr:.2f} / {s.ssim:.3f}" for s in scores)])
    print_table(["Sample", "Factor", "Published", "Bilinear", *presets], rows)


def cubes():
    rows = []
    for name, period_ns, factor in (
        ("beads.sdt", 12.5, 8),
        ("hazelnut.ptu", None, 8),
        ("vf21_0mV.sdt", None, 4),
    ):
        cube = read_cube(DATA / "tcspc" / name, period_ns)
        fit = fit_lifetime(cube.counts, bin_width_ns=cube.bin_width_ns, period_ns=cube.period_ns)
        found = evaluate(cube.counts.sum(axis=-1), fit.lifetime, factor, fit.lifetime_std, presets=PRESETS)
        rows.append([name, factor, *(f"{s.psnr:.2f} / {s.rms:.3f}" for s in found.scores.values())])
    print_table(["Cube", "Factor", "Bilinear", *PRESETS], rows)


def dye():
    """The mean of an upsampled uniform dye, in percent from the truth, from photon-by-photon cubes."""
    counts, rows = (2, 5, 10), []
    for lifetime in (0.5, 1, 2.5, 4, 5):
        found = [
            dye_means(lifetime, photons, PRESETS, side=128, factor=1) / lifetime - 1 for photons in counts
        ]
        rows.append([lifetime, *(" / ".join(f"{share:+.1%}" for share in each) for each in found)])
    print_table([f"Lifetime (ns): {' / '.join(PRESETS)}", *(f"{n} photons" for n in counts)], rows)


def dim():
    """One frame of photon-by-photon cubes at 4×: the rms error in ns, and the coverage."""
    rows = []
    for kind, photons in itertools.product(("membranes", "fret-cells", "vesicles", "unrelated"), (5, 10, 30)):
        found = dim_frame(kind, photons, PRESETS, side=256, seed=21)
        rows.append([kind, photons, *(f"{rms:.3f} ({covered:.0%})" for rms, covered in found)])
    print_table(["Scene", "Photons", *PRESETS], rows)


def sweep(chosen):
    """Each kind of scene at factors 2 to 16 and 30 to 3,000 photons, a new drawing each time."""
    settings = list(itertools.product((2, 4, 8, 16), (30, 300, 3000)))
    middle = np.array([factor in (4, 8) for factor, _ in settings])
    rows = []
    for kind in chosen:
        found = [errors(make_case(kind, *setting, seed)) for seed, setting in enumerate(settings)]
        for n, preset in enumerate(PRESETS):
            ratio, covered = np.array([(each[n][0] / plain, each[n][1]) for plain, each in found]).T
            shares = f"{ratio[middle].mean():.2f}", f"{ratio[middle].max():.2f}", f"{ratio.max():.2f}"
            outside = f"{np.sum(covered < 0.9)} / {np.sum(covered > 0.98)}"
            rows.append([kind, preset, *shares, f"{100 * covered.min():.0f}–{covered.max():.0%}", outside])
    header = ["Mean at 4×, 8×", "Worst at 4×, 8×", "Worst of all", "Coverage", "Under 90% / over 98%"]
    print_table(["Scene", "Preset", *header], rows)


if __name__ == "__main__":
    parts = {"scenes": scenes, "published": published, "paper": lambda: published(["paper"]), "cubes": cubes}
    parts |= {"dye": dye, "dim": dim, "sweep": lambda: sweep(kinds())}
    for name in sys.argv[1:] or parts:
        parts[name]() if name in parts else sweep([name])
