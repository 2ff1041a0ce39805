"""Example-based super-resolution beside its peers.

python benchmarks/example_based.py [simulated] [real] [speed]
"""

import sys
import time

import numpy as np
import tifffile
from common import DATA, print_table
from example_based_peers import bicubic, deconvolved, lucy_stops, plain_examples, plain_library
from example_based_scenes import correlation, curves, segments

from flimfuse import sharpen_by_example

SEEDS = range(100, 105)
SCENES = {
    "8 segments, peak 20 × noise": (segments, 8, 20),
    "8 segments, peak 10 × noise": (segments, 8, 10),
    "8 segments, peak 5 × noise": (segments, 8, 5),
    "24 segments, peak 20 × noise": (segments, 24, 20),
    "8 curves, 500 photons": (curves, 8, 500),
    "8 curves, 150 photons": (curves, 8, 150),
    "8 curves, 50 photons": (curves, 8, 50),
    "20 curves, 500 photons": (curves, 20, 500),
}


def simulated():
    rows = []
    for name, (draw, count, light) in SCENES.items():
        library, scores = plain_library(light) if draw is segments else None, []
        for seed in SEEDS:
            image, truth = draw(seed, count, light)
            result = sharpen_by_example(image, pixel_nm=160, blur_fwhm_nm=341)
            pictures = (bicubic(image), deconvolved(image, 341 / 160), result.mean)
            plain = correlation(plain_examples(image, library), truth) if library else np.nan
            error = result.mean - truth * result.mean.sum() / truth.sum()
            ratio = np.sqrt((error**2).mean() / (result.std**2).mean())
            scores.append([plain, *(correlation(picture, truth) for picture in pictures), ratio])
        plain, enlarged, lucy, ours, ratio = (f"{mean:.3f}" for mean in np.mean(scores, axis=0))
        rows.append([name, enlarged, lucy, plain, f"{ours} ({np.min(scores, axis=0)[3]:.3f})", ratio])
    print_table(
        ["Scene", "Bicubic", "Richardson–Lucy", "Plain examples", "flimfuse (worst)", "Error / std"], rows
    )


def real():
    image = tifffile.imread(DATA / "microtubules/widefield.tif")
    truth = tifffile.imread(DATA / "microtubules/superres_stack.tif")[0]
    left, right, whole = np.s_[:, :150], np.s_[:, 150:], np.s_[:]
    result = sharpen_by_example(image, pixel_nm=100)
    measured = round(result.blur_fwhm_nm)
    lucy = {
        (nm, floor, rounds): picture
        for nm in (300, 340, 380, measured, 420, 460)
        for floor in (0, 0.1)
        for rounds, picture in lucy_stops(image, nm / 100, floor)
    }
    pictures = {"Bicubic": bicubic(image), f"flimfuse, blur measured as {measured} nm": result.mean}
    for name, tried, part in [
        ("that blur, best on the left", [key for key in lucy if key[0] == measured], left),
        ("any blur, best on the left", lucy, left),
        ("any blur, best on the whole", lucy, whole),
    ]:
        best = max(tried, key=lambda key, part=part: correlation(lucy[key][part], truth[part]))
        pictures[f"Richardson–Lucy, {name} (nm, floor, rounds: {best})"] = lucy[best]
    for stated in (200, 250, 340, 600):
        pictures[f"flimfuse, {stated} nm stated"] = sharpen_by_example(
            image, pixel_nm=100, blur_fwhm_nm=stated
        ).mean
    halves = [(image[:, at : at + 30], truth[:, 5 * at : 5 * at + 150]) for at in (0, 30)]
    pictures["flimfuse, each half with the other as its library"] = np.hstack(
        [sharpen_by_example(halves[n][0], pixel_nm=100, library=halves[1 - n]).mean for n in (0, 1)]
    )
    rows = [
        [name, *(f"{correlation(picture[part], truth[part]):.3f}" for part in (left, right, whole))]
        for name, picture in pictures.items()
    ]
    print_table(["Real pair", "Left half", "Right half", "Whole"], rows)


def speed():
    sparse, dense = (np.tile(segments(0, count, 20)[0], (4, 4)) for count in (6, 24))

    def ours(image):
        return lambda: sharpen_by_example(image, pixel_nm=160, blur_fwhm_nm=341)

    library = plain_library(20)
    ours(sparse[:32, :32])()  # loads the kernels
    work = {
        "64×64, dense": ours(dense[:64, :64]),
        "256×256, sparse": ours(sparse),
        "256×256, dense": ours(dense),
        "512×512, dense": ours(np.tile(dense, (2, 2))),
        "Plain examples without their library, 256×256, dense": lambda: plain_examples(dense, library),
        "Richardson–Lucy, 256×256": lambda: deconvolved(dense, 341 / 160),
    }
    rows = []
    for name, run in work.items():
        start = time.perf_counter()
        run()
        rows.append([name, f"{time.perf_counter() - start:.1f}"])
    print_table(["Input", "Seconds"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["simulated", "real", "speed"]:
        {"simulated": simulated, "real": real, "speed": speed}[part]()
