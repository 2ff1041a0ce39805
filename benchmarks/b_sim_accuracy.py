"""B-SIM's accuracy. Run as: python benchmarks/b_sim_accuracy.py [lines scenes shells published real]"""

import sys

import numpy as np
from b_sim_peers import decorrelation_nm, error, finer, published, reconstructed, wiener
from common import print_table
from scipy import signal

import flimfuse
from flimfuse.processing.b_sim.fringes import as_fringes
from flimfuse.simulators.scenes import make_scene
from flimfuse.simulators.structured_light import StructuredLight, dip, filaments, lines, shells

MICROSCOPE, SEEDS = StructuredLight(), range(100, 105)
DAMPINGS = (0.003, 0.01, 0.03, 0.1, 0.3)


def on_lines():
    specimen, rows = lines((168, 168), (20, 23, 84, 88, 150)), []
    for peak, background, supplied in [
        (1000, 0, True),
        (1000, 0, False),
        (40, 0, True),
        (40, 0, False),
        (40, 10, True),
    ]:
        found = []
        for seed in SEEDS:
            lit = {"peak": peak, "background": background, "seed": seed}
            image = reconstructed(MICROSCOPE, MICROSCOPE.record(specimen, **lit), supplied).mean
            even = reconstructed(MICROSCOPE, MICROSCOPE.record(np.ones((168, 168)), **lit), supplied).mean
            single = image[:, 130:].mean(axis=0)
            peaks = len(signal.find_peaks(single, prominence=0.05 * single.max())[0])
            found.append((dip(image, 20, 23), dip(image, 84, 88), peaks, even.std() / even.mean()))
        low, high = np.min(found, axis=0), np.max(found, axis=0)
        dips = (f"{low[i]:.0%}–{high[i]:.0%}" for i in (0, 1))
        rows.append(
            [peak, background, "supplied" if supplied else "estimated", *dips, int(high[2]), f"{high[3]:.1%}"]
        )
    print_table(
        ["Peak", "Background", "Patterns", "90 nm", "120 nm", "Peaks of one line", "Even field, rms"], rows
    )


def on_scenes():
    rows, shape = [], (256, 256)
    specimens = {"filaments": filaments(shape, 100)}
    specimens |= {name: make_scene(name, shape).brightness for name in ("membranes", "vesicles")}
    for name, specimen in specimens.items():
        for peak in (1000, 40):
            recording = MICROSCOPE.record(specimen, peak=peak, background=peak / 20, seed=100)
            result = reconstructed(MICROSCOPE, recording)
            photons = (recording.frames - recording.sensor.offset) / recording.sensor.gain
            fringes, cutoff = as_fringes(MICROSCOPE.patterns(shape)), 1.49 * 60 / 500

            def off(image, truth=recording.truth):
                return error(image[16:-16, 16:-16], truth[16:-16, 16:-16])

            best = min(off(wiener(photons, fringes, cutoff, damping)) for damping in DAMPINGS)
            rows.append(
                [name, peak, *(f"{e:.2f}" for e in (off(finer(result.widefield)), best, off(result.mean)))]
            )
    print_table(["Scene", "Peak", "Widefield", "Best Wiener", "B-SIM"], rows)


def on_shells():
    microscope = StructuredLight(1.4, 520, 80, 0.85, phases_deg=(0, 72, 144, 216, 288), z_step_nm=125)
    specimen, rows = shells((16, 96, 96), (125, 40, 40), 100), []
    for peak in (1000, 40):
        recording = microscope.record(specimen, peak=peak, seed=100)
        result = reconstructed(microscope, recording)
        rows.append(
            [
                peak,
                *(f"{error(image, recording.truth):.2f}" for image in (finer(result.widefield), result.mean)),
            ]
        )
    print_table(["Peak", "Widefield", "B-SIM"], rows)


def on_published():
    frames, optics, patterns = published("line_pairs_simulated")
    cases = {
        "supplied": {"patterns": patterns},
        "estimated": {},
        "ideal Airy": {"patterns": patterns, "attenuation": 0},
    }
    images = {name: flimfuse.reconstruct_sim(frames, **optics, **more).mean for name, more in cases.items()}
    pairs = ((10, 13), (83, 87), (157, 162))
    rows = [[name, *(f"{dip(image, *pair):.0%}" for pair in pairs)] for name, image in images.items()]
    print_table(["Line pairs", "90 nm", "120 nm", "150 nm"], rows)


def on_real():
    """Decorrelation resolution in nm. Wiener gets its finest of five dampings and two attenuations."""
    rows = []
    for name in ("cristae", "hela_mito"):
        frames, optics, patterns = published(name)
        result, supplied = (flimfuse.reconstruct_sim(frames, **optics, patterns=p) for p in (None, patterns))
        photons = (frames - np.float32(optics["offset"])) / optics["gain"]
        cutoff = optics["na"] * optics["pixel_nm"] / optics["wavelength_nm"]
        finest = min(
            decorrelation_nm(wiener(photons, result.fringes, cutoff, damping, attenuation), 32.5)
            for damping in DAMPINGS
            for attenuation in (0, result.quality["attenuation"])
        )
        ours = (decorrelation_nm(one.mean, 32.5) for one in (result, supplied))
        rows.append([name, *(f"{nm:.0f}" for nm in (decorrelation_nm(result.widefield, 65), finest, *ours))])
    print_table(["Live mitochondria", "Widefield", "Wiener", "B-SIM", "Patterns supplied"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("lines", "scenes", "shells", "published", "real"):
        globals()[f"on_{part}"]()
