"""Moving, dim specimens: pooled frames beside one frame alone and phasorpy tuned on the truth.

python benchmarks/dim_streams.py {scenes,motion,changes,figure} [--best] [--earlier PYTHON]

``--best`` adds that preset, which takes some minutes. ``--earlier`` is the interpreter of another
installation of flimfuse, whose ``live`` is then scored on each frame alone. Needs the ``peers`` extra.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tifffile
from common import DATA, print_table

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import phasor_peer
from films import Film, changing_cell, drawn, shown_shares, stained
from movies import BINS, FACTOR, PERIOD_NS, Scorer

SCORED, AHEAD = [34, 39], 30
EARLIER = """
import sys, numpy as np, flimfuse
given, results = np.load(sys.argv[1]), []
for picture, cube in zip(given["pictures"], given["cubes"]):
    fit = flimfuse.fit_lifetime(cube, bin_width_ns=float(sys.argv[2]), period_ns=float(sys.argv[3]))
    out = flimfuse.upsample(picture, fit.lifetime, fit.lifetime_std, given["positions"], "live")
    results.append(out.lifetime)
np.savez(sys.argv[1], results)
"""


def fixed_cells(photons):
    channels = [tifffile.imread(DATA / "cells" / "human_cc0" / f"d{n}.tif") for n in (0, 2)]
    return stained([part[:448, :448] for part in channels], (1.6, 3.0), photons)


def atlas_cells(photons):
    files = (DATA / "cells" / "hpa" / f"800_A6_1_{colour}.jpg" for colour in ("blue", "yellow", "red"))
    return stained(
        [cv2.imread(str(file)).max(axis=-1)[:1200, :1200] for file in files], (1.5, 2.4, 3.4), photons
    )


membranes, cells = partial(drawn, "membranes"), partial(drawn, "fret-cells")
KINDS = {
    "Membranes": membranes,
    "Cells": cells,
    "Unrelated guide": partial(drawn, "unrelated"),
    "Real cells, two stains": fixed_cells,
    "Real cells, three stains": atlas_cells,
}
SCENES = {
    f"{name}, {photons}": partial(make, photons) for name, make in KINDS.items() for photons in (10, 30, 150)
}
MOTION = {
    "Membranes, 5": partial(membranes, 5),
    "Cells, 5": partial(cells, 5),
    "Cells with two lifetimes in each pixel, 30": partial(cells, 30, mixed=True),
    "Paired columns, 30": partial(membranes, 30, paired=True),
    "Still, 30": partial(membranes, 30, glide=(0, 0), writhe=0),
    "Fast (5 pixels a frame), 150": partial(membranes, 150, glide=(3, -4), writhe=0.6),
    "Uneven (strains of 60%), 150": partial(membranes, 150, writhe=0.5, wavelength=120),
    "Vesicles that move alone, 150": partial(membranes, 150, slide=0.4),
    "In and out of focus, 150": partial(membranes, 150, defocus=4),
    "Bleaching by 3% a frame, 30": partial(membranes, 30, bleaching=0.03),
    "Stage jump at frame 34, 30": partial(cells, 30, event=34, jump=(70, -90)),
    "Five camera photons a pixel, 30": partial(membranes, 30, camera_photons=5),
    "Blank camera, membranes, 150": partial(membranes, 150, guide=0),
    "Blank camera, cells, 30": partial(cells, 30, guide=0),
}


def earlier_results(python, film):
    positions = FACTOR * np.stack(
        np.meshgrid(range(len(film.cubes[0])), film.movie.columns, indexing="ij"), -1
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "frames.npz")
        pictures, cubes = ([part[n] for n in SCORED] for part in (film.pictures, film.cubes))
        np.savez(file, pictures=pictures, cubes=cubes, positions=positions)
        subprocess.run([python, "-c", EARLIER, file, str(PERIOD_NS / BINS), str(PERIOD_NS)], check=True)
        with np.load(file) as results:
            return results["arr_0"]


def errors(movies, best, earlier):
    """Rms errors in ns, with the share of pixels that the 95% intervals cover."""
    settings = {"One frame": {"pool_frames": False}, "`live`": {}} | (
        {"`best`": {"preset": "best"}} if best else {}
    )
    rows, ratios = [], []
    for name, make in movies.items():
        film = Film(make(), SCORED[-1] + 1 + AHEAD * best)
        scorer = Scorer(film.movie, SCORED)
        peer = scorer.rms(phasor_peer.tuned(film.movie, film.cubes, scorer)[1])
        results = [film.lifetimes(SCORED, **chosen) for chosen in settings.values()]
        ratios.append(scorer.rms(results[1][0]) / peer)
        before = [f"{scorer.rms(earlier_results(earlier, film)):.3f}"] if earlier else []
        ours = [f"{scorer.rms(result[0]):.3f} ({scorer.coverage(*result):.0%})" for result in results]
        rows.append([name, *before, f"{peer:.3f}", *ours, f"{ratios[-1]:.2f}"])
    print_table(
        ["Movie, photons", *["Earlier"] * bool(earlier), "phasorpy", *settings, "`live` ÷ phasorpy"], rows
    )
    print(f"Ratio: {np.mean(ratios):.2f} on average, {max(ratios):.2f} at worst")


def changes(best):
    """How much of a fall by a fifth in one cell shows there and in its neighbour, at 30 photons."""
    event, rows = 40, []
    for name, frames, after in (
        ("Step", 1, (-1, 0, 1, 2, 5, 10, 20)),
        ("Ramp of 30 frames", 30, (4, 9, 14, 19, 29)),
    ):
        movie, *masks = changing_cell(30, event, change_frames=frames)
        film = Film(movie, event + after[-1] + 1 + AHEAD * best)
        for preset in ("live", "best")[: 1 + best]:
            shares = shown_shares(film, np.add(event, after), [event - 8, event - 4], masks, preset=preset)
            for n, (cell, neighbour) in zip(after, shares, strict=True):
                rows.append(
                    [name, preset, n + 1, *(f"{x:.0%}" for x in (min((n + 1) / frames, 1), cell, neighbour))]
                )
    print_table(["Change", "Preset", "Frames into it", "Truth", "Cell", "Neighbour"], rows)


def figure():
    import matplotlib.pyplot as plt

    film = Film(membranes(10, side=320, seed=11), SCORED[-1] + 1)
    scorer, n = Scorer(film.movie, SCORED[-1:]), SCORED[-1]
    own = film.measurements[film.links[n]].arrays["value"][0, 0]
    images = {
        "Truth": scorer.truth[0],
        "One frame's own fits": np.kron(np.nan_to_num(own, nan=np.nanmedian(own)), np.ones((FACTOR, FACTOR))),
        "phasorpy, tuned": phasor_peer.tuned(film.movie, film.cubes, scorer)[1][0],
        "flimfuse, live": film.lifetimes([n])[0, 0],
    }
    sheet, axes = plt.subplots(1, 4, figsize=(11, 2.85), layout="constrained")
    for ax, (name, image) in zip(axes, images.items(), strict=True):
        shown = ax.imshow(image, vmin=1.3, vmax=4.1, cmap="turbo", interpolation="nearest")
        ax.set_title(name + ("" if name == "Truth" else f": ±{scorer.rms([image]):.2f} ns"), size=11)
        ax.set_axis_off()
    sheet.colorbar(shown, ax=axes, label="Lifetime (ns)", pad=0.01)
    sheet.set_dpi(125)
    sheet.canvas.draw()
    from PIL import Image

    page = Image.fromarray(np.asarray(sheet.canvas.buffer_rgba())).convert("RGB")
    page.quantize(128, dither=Image.Dither.NONE).save(
        Path(__file__).parents[1] / "docs" / "dim-stream.png", optimize=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scenes", "motion", "changes", "figure"])
    parser.add_argument("--best", action="store_true")
    parser.add_argument("--earlier", metavar="PYTHON")
    chosen = parser.parse_args()
    if chosen.part == "figure":
        figure()
    elif chosen.part == "changes":
        changes(chosen.best)
    else:
        errors(SCENES if chosen.part == "scenes" else MOTION, chosen.best, chosen.earlier)
