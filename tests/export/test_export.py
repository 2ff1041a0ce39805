"""Each export, read back by the program that it is meant for."""

import csv
import json
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
import tifffile
from rigs import flimfuse_command, recorded, rig_settings

import flimfuse
from flimfuse.export.forms import export_run
from flimfuse.plotting.painting import colour_table
from flimfuse.runs.inspection import Inspection
from flimfuse.simulators.rig import SimulatedRig

NAMES = ["=1+1", '<script>alert("µ")</script>']
UNIFORM = {"simulation__scene": "uniform", "simulation__photons": 500}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two positions, three planes and two times."""
    sequence = {"stage_positions": [(0, 0, 0), (9, 0, 0)], "z_plan": {"range": 1, "step": 0.5}}
    folder = tmp_path_factory.mktemp("export")
    run = recorded(folder, {"frames": 2, "sequence": sequence}, "a&b µ.ome.zarr")
    corners = [[9.5, 19.5], [9.5, 83.5], [49.5, 83.5], [49.5, 19.5]]
    (run.path / "regions.json").write_text(
        json.dumps({"regions": [{"name": n, "corners": corners} for n in NAMES]})
    )
    return flimfuse.process_run(run.path, "live")


@pytest.fixture(scope="module")
def uniform(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uniform")
    run = flimfuse.process_run(recorded(folder, {"frames": 1}, **UNIFORM).path, "live")
    truth = SimulatedRig(rig_settings(folder, **UNIFORM)).truth(run.results.registrations[0], 0.0)
    return run, float(truth.lifetime.mean())


def test_ome_tiff_has_the_values_axes_and_scales(run, tmp_path):
    flimfuse_command("export", run.path, "--out", tmp_path / "cells.ome.tif")
    with tifffile.TiffFile(tmp_path / "cells.ome.tif") as file:
        assert [(series.axes, series.shape) for series in file.series] == 2 * [("TZCYX", (2, 3, 3, 192, 256))]
        data = [series.asarray() for series in file.series]
        image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"][1]
        assert 1e4 / file.pages[0].resolution[0] == pytest.approx(0.105)
    for frame in run:
        step = frame.record.step
        stored = data[step["p"]][frame.record.index % 2, step["z"]]
        np.testing.assert_array_equal(stored, [frame.intensity, frame.lifetime, frame.lifetime_std])
    pixels = image["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == pytest.approx([0.105, 0.105, 0.5])
    assert pixels["PhysicalSizeXUnit"] == "µm"
    assert pixels["TimeIncrement"] == pytest.approx(run[7].time_s - run[6].time_s)
    assert [channel["Name"] for channel in pixels["Channel"]] == [
        "intensity",
        "lifetime (ns)",
        "lifetime_std (ns)",
    ]
    plane = next(p for p in pixels["Plane"] if (p["TheT"], p["TheZ"], p["TheC"]) == (1, 2, 1))
    assert (plane["DeltaT"], plane["PositionX"]) == pytest.approx((run[11].time_s, 9))
    assert image["Description"].startswith("a&b µ.ome.zarr (simulated)")


def test_phasorpy_finds_the_true_lifetime(uniform, tmp_path):
    from phasorpy.io import phasor_from_ometiff
    from phasorpy.lifetime import phasor_to_apparent_lifetime

    run, truth = uniform
    export_run(run.path, tmp_path / "dye.phasor.ome.tif")
    mean, real, imag, attributes = phasor_from_ometiff(tmp_path / "dye.phasor.ome.tif")
    assert (attributes["frequency"], attributes["harmonic"]) == (80, 1)
    np.testing.assert_array_equal(mean, run[0].intensity)
    lifetimes = phasor_to_apparent_lifetime(real.mean(), imag.mean(), attributes["frequency"])
    assert lifetimes == pytest.approx((truth, truth), rel=0.03)


def test_table_has_each_frame_and_region_and_no_formula(run, tmp_path):
    export_run(run.path, tmp_path / "cells.csv")
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text("utf-8-sig").splitlines()))
    assert [row["region"] for row in rows] == 12 * ["'=1+1", NAMES[1]]
    row, frame, box = rows[-1], run[-1], np.s_[10:50, 20:84]
    assert (row["frame"], row["position"], row["z"], row["pixels"], row["simulated"]) == (
        "11",
        "1",
        "2",
        "2560",
        "1",
    )
    assert float(row["area_um2"]) == pytest.approx(2560 * 0.105**2)
    assert float(row["mean_intensity"]) == pytest.approx(frame.intensity[box].mean(), rel=1e-5)
    mask = np.zeros(frame.intensity.shape, bool)
    mask[box] = True
    (mean,) = Inspection(frame).means([mask])
    assert [
        float(row[name]) for name in ("lifetime_ns", "lifetime_std_ns", "photon_std_ns")
    ] == pytest.approx([mean.lifetime, mean.lifetime_std, mean.photon_std], rel=1e-5)
    assert 50 < int(row["spad_samples"]) <= 10 * 8


def test_without_regions_the_table_is_of_the_whole_field(uniform, tmp_path):
    run, truth = uniform
    export_run(run.path, tmp_path / "dye.csv")
    (row,) = csv.DictReader((tmp_path / "dye.csv").read_text("utf-8-sig").splitlines())
    assert int(row["spad_samples"]) == run[0].quality["samples"]
    assert float(row["pooled_lifetime_ns"]) == pytest.approx(truth, rel=0.01)
    assert float(row["pooled_chi_square"]) < 2


def test_picture_has_the_colours_and_a_true_scale_bar(uniform, tmp_path):
    run, truth = uniform
    export_run(run.path, tmp_path / "dye.png", low_ns=truth - 2, high_ns=truth + 2, colours="plasma")
    picture = cv2.imread(str(tmp_path / "dye.png"))[..., ::-1]
    middle = picture[400:700, 400:1000].mean(axis=(0, 1))
    wanted = colour_table("plasma")[128]
    np.testing.assert_allclose(middle / middle.sum(), wanted / wanted.sum(), atol=0.01)
    width = picture.shape[1] * 5 / 5.9
    bar = (picture[round(0.953 * len(picture)), : int(0.9 * width)] == 255).all(axis=-1).sum()
    assert bar / width == pytest.approx(5 / (256 * 0.105), abs=0.004)


@pytest.mark.parametrize("name", ["cells.mp4", "cells.avi"])
def test_movie_has_every_frame(run, tmp_path, name):
    export_run(run.path, tmp_path / name, fps=5)
    movie, frames = cv2.VideoCapture(str(tmp_path / name)), []
    while (read := movie.read())[0]:
        frames.append(read[1].astype(int))
    assert (len(frames), movie.get(cv2.CAP_PROP_FPS)) == (12, 5)
    assert np.abs(frames[0] - frames[11]).mean() > 2 * np.abs(frames[0] - frames[1]).mean()


def test_report_stands_alone_and_keeps_names_as_text(run, tmp_path):
    export_run(run.path, tmp_path / "cells.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((tmp_path / "cells.html").read_text("utf-8"))
    assert "script" not in dict(tags)
    sources = [dict(attributes)["src"] for tag, attributes in tags if tag == "img"]
    assert [source[:15] for source in sources] == 5 * [
        "data:image/png;"
    ]  # two for each position, and the timing
    wanted = {
        *NAMES,
        "a&b µ.ome.zarr (simulated)",
        "held out error",
        "settings.laser.rate_mhz",
        "registration.matrix",
    }
    assert wanted <= set(texts)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("old.png", {}, "already exists"),
        ("cells.gif", {}, "names no form"),
        ("cells.png", {"frame": 12}, "no frame 12"),
        ("cells.png", {"low_ns": 9.0}, "must rise"),
        ("cells.png", {"colours": "jet"}, "no colour map"),
        ("cells.mp4", {"fps": 0}, "frames a second"),
        ("cells.csv", {"regions": "absent.json"}, "Cannot read"),
        ("cells.tif", {"results": "7-best"}, "It has: 0-live"),
    ],
)
def test_a_refusal_leaves_nothing_behind(run, tmp_path, name, options, words):
    (tmp_path / "old.png").write_text("precious")
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        export_run(run.path, tmp_path / name, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.png", "precious")]


def test_a_run_without_results_says_how_to_get_them(tmp_path):
    with pytest.raises(flimfuse.FlimfuseError, match="flimfuse process"):
        export_run(recorded(tmp_path, {"frames": 1}).path, tmp_path / "cells.tif")
