"""A culture through the files' pipeline and ``trace_cells``, against its truth."""

import csv
from typing import NamedTuple

import numpy as np
import zarr
from cultures import EFFECT, LONG_NS, SHORT_NS, camera, cube, identities, share_kept
from movies import BINS, PERIOD_NS
from typer.testing import CliRunner

from flimfuse.cli import app

FACTOR = 2


class Scores(NamedTuple):
    """The share of cells that keep one number, the effect over the true one, and stated over real errors."""

    kept: float
    effect: float
    error_ratio: float
    coverage: float


def culture_run(folder, pictures, photons, *options, seed=0):
    rng = np.random.default_rng(seed)
    np.save(folder / "images.npy", [camera(picture, rng) for picture in pictures])
    np.save(folder / "cubes.npy", [cube(picture, photons, FACTOR, rng) for picture in pictures])
    timing = "--bin-width-ns", PERIOD_NS / BINS, "--period-ns", PERIOD_NS, "--interval-s", 0.1
    words = "upsample", folder / "images.npy", folder / "cubes.npy", *timing, "--preset", "live", *options
    done = CliRunner().invoke(app, [*map(str, words), "--out", str(folder / "run")], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return folder / "run"


def read_table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def stored_labels(traced):
    return zarr.open_array(traced.labels / "0", mode="r")[:]


def courses(pictures, traced, *columns):
    """For each true cell in each frame: its number, the frame, its true lifetime, and the columns' values."""
    rows = {(int(row["frame"]), int(row["cell"])): row for row in read_table(traced.table)}
    numbers = {cell: iter(course) for cell, course in identities(pictures, stored_labels(traced)).items()}
    return np.transpose(
        [
            (cell, frame, truth, *(float(row[name]) for name in columns))
            for frame, picture in enumerate(pictures)
            for cell, truth in picture.lifetimes.items()
            if (row := rows.get((frame, next(numbers[cell])))) and row[columns[0]]
        ]
    )


def scores(pictures, traced):
    """The effect is the treated cells' change less the controls'. Real errors are from the truth."""
    cell, frame, truth, value, error = courses(pictures, traced, "lifetime_ns", "lifetime_std_ns")
    treated, after, miss = cell % 2 == 1, frame >= len(pictures) // 2, value - truth
    change = [miss[group & after].mean() - miss[group & ~after].mean() for group in (treated, ~treated)]
    return Scores(
        share_kept(pictures, stored_labels(traced)),
        1 + (change[0] - change[1]) / (EFFECT * (LONG_NS - SHORT_NS)),
        1 / np.std(miss / error),
        np.mean(np.abs(miss) < 1.96 * error),
    )
