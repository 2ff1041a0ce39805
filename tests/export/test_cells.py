import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from cell_trials import courses, culture_run, read_table, scores, stored_labels
from cultures import LONG_NS, SHORT_NS, culture
from rigs import flimfuse_command, recorded
from small_runs import kept_run

import flimfuse
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.plotting.cells import Traces, traces_figure
from flimfuse.registration.homography import aligned
from flimfuse.runs.inspection import Inspection
from flimfuse.storage.run.records import Event, Stream
from flimfuse.storage.run.writer import RunWriter

PICTURES = list(culture(24, (192, 192), 15, dividing=0.3, seed=7))
TRUTH = np.array([picture.labels for picture in PICTURES], np.uint16)


@pytest.fixture(scope="module")
def dim(tmp_path_factory):
    return culture_run(tmp_path_factory.mktemp("cells"), PICTURES, 10)


@pytest.fixture
def run(dim, tmp_path):
    return shutil.copytree(dim, tmp_path / "run")


def trace(run, **options):
    return flimfuse.trace_cells(run, run.with_name("cells.csv"), **{"figures": False} | options)


def test_dim_moving_cells_keep_their_numbers_and_show_the_treatment_within_their_errors(tmp_path):
    pictures = list(culture(40, (288, 288), 24, radius=18, seed=7))
    kept, effect, error_ratio, coverage = scores(pictures, trace(culture_run(tmp_path, pictures, 10)))
    assert kept >= 0.9
    assert effect == pytest.approx(1, abs=0.1)
    assert 0.8 <= error_ratio <= 1.25
    assert 0.9 <= coverage <= 0.98


def test_a_cell_has_the_figures_of_a_region_and_its_labels_are_ome_zarr(run, tmp_path):
    said = flimfuse_command("cells", run, "--out", tmp_path / "a.csv").stdout
    assert all((tmp_path / name).exists() and name in said for name in ("a-traces.png", "a-outlines.png"))
    again = trace(run)
    assert again.table.read_bytes() == (tmp_path / "a.csv").read_bytes()
    assert zarr.open_group(run / "intensity/labels").attrs["ome"]["labels"] == ["cells", "cells-2"]
    yaozarrs.validate_zarr_store(run / "intensity")
    assert flimfuse.verify_run(run).corrupt == 0
    rows, labels = [row for row in read_table(again.table) if row["frame"] == "9"], stored_labels(again)[9]
    masks = [labels == int(row["cell"]) for row in rows]
    for row, mask, mean in zip(rows, masks, Inspection(flimfuse.open_run(run)[9]).means(masks), strict=True):
        figures = [float(row[name]) for name in ("y", "x", "lifetime_ns", "lifetime_std_ns")]
        assert figures == pytest.approx([*np.argwhere(mask).mean(axis=0), mean.lifetime, mean.lifetime_std])


def test_every_map_has_a_value_and_an_error(tmp_path):
    pictures, maps = PICTURES[8:16], ("--map", "fret_efficiency", "--map", "short_photon_fraction")
    run = culture_run(tmp_path, pictures, 40, "--method", "global", *maps)
    flimfuse.process_run(run, "live", lifetimes_ns=(SHORT_NS, LONG_NS))
    names = [name + part for name in maps[1::2] for part in ("", "_std")]
    np.save(tmp_path / "labels.npy", TRUTH[8:16])
    _, _, lifetime, *found = courses(pictures, trace(run, labels=tmp_path / "labels.npy"), *names)
    share = (LONG_NS - lifetime) / (LONG_NS - SHORT_NS)
    efficiency = 1 - 1 / (share * LONG_NS / SHORT_NS + 1 - share)
    for truth, value, error in ((efficiency, *found[:2]), (share, *found[2:])):
        assert np.mean(value - truth) == pytest.approx(0, abs=0.02)
        assert 0.8 <= 1 / np.std((value - truth) / error) <= 1.25
    flimfuse.export_run(run, tmp_path / "field.csv", frame=0)
    (row,) = read_table(tmp_path / "field.csv")
    assert float(row["short_photon_fraction"]) == pytest.approx(share[:15].mean(), abs=0.03)


def test_labels_for_every_frame_are_linked_and_keep_their_outlines(run, tmp_path):
    rng = np.random.default_rng(0)
    for number, labels in enumerate(TRUTH):
        shuffled = np.append(0, 1 + rng.permutation(5000))[labels] if number else labels * 3
        cv2.imwrite(str(tmp_path / f"t{number}_cp_masks.png"), shuffled.astype(np.uint16))
    traced = trace(run, labels=tmp_path / "t*_cp_masks.png")
    assert scores(PICTURES, traced).kept == 1
    np.testing.assert_array_equal(stored_labels(traced)[0], 3 * TRUTH[0])
    np.testing.assert_array_equal(stored_labels(traced) > 0, TRUTH > 0)


def test_thousands_of_tracked_labels_keep_their_numbers(run, tmp_path):
    tiles = 4_000_000_000 + np.arange(64 * 64, dtype=np.uint32).reshape(64, 64).repeat(3, 0).repeat(3, 1)
    tifffile.imwrite(tmp_path / "tiles.tif", np.array([tiles] * len(TRUTH)))
    rows = read_table(trace(run, labels=tmp_path / "tiles.tif", tracked=True).table)
    assert [int(row["cell"]) for row in rows] == np.unique(tiles).tolist() * len(TRUTH)


def test_labels_for_the_first_frame_follow_their_cells(run, tmp_path):
    np.save(tmp_path / "first.npy", TRUTH[0])
    last = stored_labels(trace(run, labels=tmp_path / "first.npy"))[-1]
    undivided = [cell for cell in PICTURES[-1].lifetimes if cell < 1000]
    own_share = np.array([np.mean(TRUTH[-1][last == cell] == cell) for cell in undivided])
    assert np.median(own_share) > 0.85  # the cells turn, and their outlines do not
    assert np.mean(own_share > 0.5) >= 0.9


def test_labels_of_the_cameras_frame_are_registered(tmp_path):
    run = flimfuse.process_run(recorded(tmp_path, {"frames": 1}, simulation__scene="beads").path, "live")
    tifffile.imwrite(tmp_path / "mask.tif", np.uint8(255) * (run[0].camera > run[0].camera.mean() + 500))
    labels = stored_labels(trace(run.path, labels=tmp_path / "mask.tif"))[0]
    assert len(np.unique(labels)) > 10
    assert np.mean((labels > 0) == (run[0].intensity > run[0].intensity.mean() + 250)) > 0.97


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a_seg.npy", TRUTH[0], {}, "pickle.*PNG or TIFF"),
        ("a.npy", TRUTH[:5], {}, r"5 images.*\(24\).*\(1\)"),
        ("a.npy", TRUTH[0, :100], {}, "100.192, but"),
        ("a.npy", TRUTH[0] / 2, {}, "whole numbers"),
        ("a.npy", np.where(np.arange(24)[:, None, None] == 20, -1, TRUTH.astype(int)), {}, "whole numbers"),
        ("a.npy", 0 * TRUTH[0], {}, "no cells"),
        ("a.npy", TRUTH[0], {"diameter": 30}, "labels are given"),
        (None, None, {"diameter": float("nan")}, "at least 6"),
        (None, None, {"channel": "GFP"}, "no channel 'GFP'"),
        (None, None, {"tracked": True}, "Only given labels"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(run, tmp_path, name, content, options, cause):
    if name:
        np.save(tmp_path / name, content)
    before = {path for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(flimfuse.FlimfuseError, match=cause):
        trace(run, labels=name and tmp_path / name, figures=True, **options)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("packed", [False, True])
def test_a_run_that_cannot_take_labels_still_gives_its_table(run, packed):
    (run / "intensity/labels").write_text("in the way")
    run = Path(shutil.make_archive(run, "zip", run)) if packed else run
    traced = trace(run, diameter=30)
    assert (traced.labels, traced.frames) == (None, 24)
    assert "Cannot write" in traced.problem
    with pytest.raises(flimfuse.FlimfuseError, match="already exists"):
        trace(run)


@pytest.mark.parametrize("format", [1, 2])
def test_a_run_of_an_earlier_format_is_refitted(tmp_path, format):
    run = kept_run(tmp_path / "run", format)
    np.save(tmp_path / "all.npy", np.ones(run.results.shape, int))
    row = read_table(trace(run.path, labels=tmp_path / "all.npy").table)[0]
    assert float(row["lifetime_ns"]) == pytest.approx(np.nanmean(run[0].lifetime), rel=0.1)


def test_a_growing_run_of_positions_and_channels_is_traced_from_its_nuclei(tmp_path):
    """The two cells touch with no wall, and only their nuclei tell them apart."""
    (y, x), rng, names = np.indices((96, 128)), np.random.default_rng(0), ["=control", "$5 µM^$, 'b'"]
    pictures = {
        "GFP": (abs(y - 48) < 20) & (abs(x - 64) < 40),
        "DAPI": np.hypot(y - 48, abs(x - 64) - 20) < 9,
    }
    streams = {
        "camera": Stream(shape=y.shape, dtype="uint16"),
        "spad": Stream(shape=(48, 64, 4), dtype="uint16"),
    }
    with RunWriter.create(tmp_path / "run", Calibrations(), simulated=True, streams=streams) as writer:
        writer.begin_results(Recipe(), (aligned(y.shape, "square", (48, 64)),))
        for number, (t, p, c) in enumerate(np.ndindex(3, 2, 2)):
            channel, step = list(pictures)[c], {"t": t, "p": p, "c": c}
            image, lifetime = rng.poisson(20 + 200 * pictures[channel]), 1.0 + p + c + (x >= 64)
            raw = {"camera": [image.astype(np.uint16)], "spad": [np.zeros((48, 64, 4), np.uint16)]}
            writer.add_frame(raw, time_s=float(t), step=step, channel=channel, position=names[p])
            sums = np.dstack(np.broadcast_arrays(0, 0, 10, lifetime[::2, ::2], 0.1, 0))
            images = {"intensity": image.astype(float), "lifetime": lifetime, "lifetime_std": lifetime / 10}
            if number < 11:
                writer.commit_result(number, Outcome(images, {}, sums=sums))
        writer.commit(Event(what="mark", time_s=1.0, text=r"$\nonsense$"))
        traced = trace(tmp_path / "run", nuclei="DAPI", figures=True)
    rows = [row for row in read_table(traced.table) if row["channel"] == "GFP"]
    assert (traced.cells, traced.frames, traced.waiting) == (4, 11, 1)
    assert {row["position"] for row in rows} == {"'=control", names[1]}
    assert sorted(row["cell"] for row in rows) == sorted("1234" * 3)
    assert all(int(row["pixels"]) == pytest.approx(40 * 40, rel=0.2) for row in rows)
    for row in rows:
        truth = 1 + (row["position"] == names[1]) + (float(row["x"]) > 64)
        assert float(row["lifetime_ns"]) == pytest.approx(truth, abs=0.06)


def test_the_figure_has_a_panel_for_each_position_with_the_marks():
    rows = {
        "Lifetime (ns)": [Traces(name, {1: [(0, 2), (900, 3)]}, [(0, 2, 0), (900, 3, 0)]) for name in "ab"]
    }
    panels = traces_figure(rows, [(300, "drug")], "run").axes
    assert [axes.get_title() for axes in panels] == ["a", "b"]
    assert {
        (axes.get_xlabel(), axes.texts[0].get_text(), axes.texts[0].get_position()[0]) for axes in panels
    } == {("Time (min)", " drug", 5)}
