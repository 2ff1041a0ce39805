"""Exports show the view, and name its position, channel, time and marks."""

from itertools import takewhile
from operator import itemgetter

import cv2
import numpy as np
import pytest
import tifffile
from browsers import chromium
from cell_trials import read_table, stored_labels
from rigs import flimfuse_command

import flimfuse
from flimfuse.core.job import Calibrations, Outcome
from flimfuse.core.recipe import Recipe
from flimfuse.export.live_cells import LiveCells
from flimfuse.export.pictures import Plates
from flimfuse.export.request import Export
from flimfuse.export.stacks import Stacks
from flimfuse.export.view import View
from flimfuse.plotting.painting import colour_table
from flimfuse.processing.analysis.regions import Region
from flimfuse.registration.homography import aligned
from flimfuse.storage.run.records import Event, Stream
from flimfuse.storage.run.writer import RunWriter

POSITIONS, CHANNELS, MARK = ["control", '<b>"$5 µM^$'], ["DAPI", "GFP"], "drug & $\\more$\x07"
Y, X = np.indices((48, 64))
BOX = Region(name="box", corners=((9.5, 9.5), (9.5, 29.5), (39.5, 29.5), (39.5, 9.5)), position=1)
DECAY = np.exp(-((np.arange(16) - 2) % 16) / 2.5)


def efficiency(t, p):
    return 0.1 + 0.2 * t + 0.1 * p


def begin(path, **settings):
    streams = {
        "camera": Stream(shape=Y.shape, dtype="uint16"),
        "spad": Stream(shape=(12, 16, 16), dtype="uint16", bin_width_ns=12.5 / 16, period_ns=12.5),
    }
    writer = RunWriter.create(path, Calibrations(), simulated=True, streams=streams, settings=settings)
    recipe = Recipe(method="global", maps=("fret_efficiency",))
    writer.begin_results(recipe, (aligned(Y.shape, "square", (12, 16)),) * len(CHANNELS))
    return writer


def take(writer, t, p, c):
    """Two cells that drift, or in the camera-only channel their nuclei. It returns the frame's result."""
    rng = np.random.default_rng([t, p, c])
    image = rng.poisson(20 + 400 * (np.hypot(Y - 24 - t, abs(X - 32) - 14) < (6, 11)[c])).astype(np.uint16)
    photons = {"spad": [rng.poisson(30 * DECAY, (12, 16, 16)).astype(np.uint16)]} if c else {}
    where = {"step": {"t": t, "p": p, "c": c}, "channel": CHANNELS[c], "position": POSITIONS[p]}
    writer.add_frame({"camera": [image]} | photons, time_s=10.0 * t + 2 * p + c, **where)
    maps = {"lifetime": 2.0 + p, "fret_efficiency": efficiency(t, p)}
    maps |= {f"{name}_std": 0.01 for name in maps}
    images = {name: np.full(Y.shape, value if c else np.nan) for name, value in maps.items()}
    sums = np.full((12, 16, 9), [0, 0, 10, 2 + p, 0.1, 0, efficiency(t, p), 0.01, 0]) if c else None
    return Outcome({"intensity": image.astype(float)} | images, {}, sums=sums)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with begin(path := tmp_path_factory.mktemp("view") / "run") as writer:
        for number, step in enumerate(np.ndindex(3, 2, 2)):
            writer.commit_result(number, take(writer, *step))
        writer.commit(Event(what="mark", time_s=8.0, text=MARK))
    return path


def level(rgb, colours="viridis"):
    """Where on the colour bar the dark corner of a picture lies, from 0 to 1."""
    corner = rgb[round(0.8 * len(rgb)) :, round(0.7 * rgb.shape[1]) : round(0.8 * rgb.shape[1]), :3]
    return np.abs(colour_table(colours) - corner.mean(axis=(0, 1))).sum(axis=1).argmin() / 255


def test_the_picture_has_the_views_map_frame_range_shading_and_regions(run, tmp_path):
    view = ("--map", "fret_efficiency", "--position", "control", "--low", 0.2, "--high", 0.6, "--no-shading")
    flimfuse_command("export", run, "--out", tmp_path / "a.png", *view, "--colours", "plasma")
    picture = cv2.imread(str(tmp_path / "a.png"))[..., ::-1]
    assert level(picture, "plasma") == pytest.approx((efficiency(2, 0) - 0.2) / 0.4, abs=0.01)

    def drawn(**options):
        request = Export(flimfuse.open_run(run), View(regions=(BOX,), **options))
        figure = Plates(request, request.frames).of(request.shown).figure
        return figure.axes[1].get_ylabel(), {text.get_text() for text in figure.axes[0].texts}

    label, texts = drawn(map="fret_efficiency", frame=7)
    assert label == "FRET efficiency"
    assert {f"13.00 s\n{POSITIONS[1]}, GFP\n5.0 s after drug & $\\more$", "box"} <= texts
    assert "box" not in drawn(position=0)[1] | drawn(outline=False)[1]
    assert drawn(channel="dapi", low=1, high=3)[0] == "Intensity"


def test_a_movie_follows_the_views_position_and_plays_in_a_browser(run, tmp_path):
    view = {"map": "fret_efficiency", "position": 1, "channel": "GFP", "low": 0, "high": 1, "shading": False}
    flimfuse.export_run(run, tmp_path / "a.mp4", fps=2, **view)
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.index(b"avc1") < data.index(b"mdat")
    movie = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    levels = [level(read[1][..., ::-1]) for read in takewhile(itemgetter(0), iter(movie.read, None))]
    assert levels == pytest.approx([efficiency(t, 1) for t in range(3)], abs=0.02)
    (tmp_path / "a.html").write_text('<video src="a.mp4" muted autoplay style="width: 600px"></video>')
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "a.html").as_uri())
        page.wait_for_function("document.querySelector('video').ended")
        assert page.evaluate("document.querySelector('video').duration") == pytest.approx(1.5)
        last = cv2.imdecode(np.frombuffer(page.locator("video").screenshot(), np.uint8), cv2.IMREAD_COLOR)
    assert level(last[..., ::-1]) == pytest.approx(efficiency(2, 1), abs=0.02)


def test_the_tiff_names_positions_channels_times_and_marks(run, tmp_path):
    flimfuse.export_run(run, tmp_path / "a.ome.tif")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        images, data = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"], file.series[1].asarray()
    assert [image["Name"] for image in images] == POSITIONS
    pixels = images[1]["Pixels"]
    names = [channel["Name"] for channel in pixels["Channel"]]
    assert (len(names), names[:3]) == (6, ["DAPI intensity", "GFP intensity", "GFP lifetime (ns)"])
    assert "Mark at 8.00 s: drug & $" in images[1]["Description"]
    assert [plane["DeltaT"] for plane in pixels["Plane"] if plane["TheC"] < 2] == [2, 3, 12, 13, 22, 23]
    np.testing.assert_array_equal(data[2, 0], flimfuse.open_run(run)[10].intensity)
    fret = data[:, names.index("GFP fret_efficiency"), 0, 0]
    assert fret == pytest.approx([efficiency(t, 1) for t in range(3)], abs=1e-3)


def test_the_table_and_the_report_name_them_too(run, tmp_path):
    flimfuse.export_run(run, tmp_path / "a.csv", regions=[BOX], regions_at="control")
    rows = read_table(tmp_path / "a.csv")
    assert [(row["position"], row["channel"]) for row in rows] == 3 * [("control", c) for c in CHANNELS]
    assert [(row["mark"], row["since_mark_s"]) for row in rows[1:3]] == [("", ""), (MARK, "2")]
    assert (rows[0]["lifetime_ns"], rows[0]["pixels"], rows[1]["lifetime_ns"]) == ("", "600", "2")
    flimfuse.export_run(run, tmp_path / "a.html", map="fret_efficiency", position=1, regions=[BOX])
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<b>" not in page
    assert page.count("<h2>Frame ") == 2
    assert all(
        words in page
        for words in ("µM^$, DAPI</h2>", "Calibration GFP", "FRET efficiency over time", "drug &amp; ")
    )


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a.png", {"map": "fret"}, "no map 'fret'.*fret_efficiency"),
        ("a.png", {"position": "treated"}, "no position 'treated'. It has: control"),
        ("a.png", {"z": -1}, "no z -1"),
        ("a.png", {"frame": 0, "channel": "GFP"}, "Frame 0 was not taken at the channel"),
        ("a.png", {"map": "fret_efficiency", "low_ns": 0}, "--low"),
        ("a.png", {"shade": False}, "is it shading"),
        ("a.phasor.tif", {"channel": "DAPI"}, "DAPI is the camera's alone"),
    ],
)
def test_a_view_that_the_run_cannot_give_is_refused(run, tmp_path, name, options, words):
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        flimfuse.export_run(run, tmp_path / name, **options)


def test_a_running_preview_exports_the_frames_that_it_still_has(tmp_path):
    """Every frame is deleted once the export is under way."""
    with begin(path := tmp_path / "run", plan={"preview": True}) as writer:
        for t in range(4):
            writer.commit_result(t, take(writer, t, 0, 1))
        frames = flimfuse.open_run(path).frames
        writer.discard(frames[0])
        with pytest.raises(flimfuse.FlimfuseError, match="no longer has frame 0"):
            flimfuse.export_run(path, tmp_path / "a.png", frame=0)
        traced = flimfuse.trace_cells(path, tmp_path / "a.csv", figures=False)
        assert (traced.cells, traced.frames, traced.labels) == (2, 3, None)
        flimfuse.export_run(path, tmp_path / "a.tif", progress=lambda *_: [*map(writer.discard, frames)])
    fret = tifffile.imread(tmp_path / "a.tif")[:, 3, 0, 0]
    assert fret == pytest.approx([efficiency(t, 0) for t in (1, 2, 3)], abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"channel": "GFP"}])
def test_cells_followed_as_the_run_grows_are_those_of_the_table(tmp_path, options):
    """Results come in late and newest first, as a backlog's do."""
    with begin(tmp_path / "run") as writer:
        stacks = Stacks(run := flimfuse.open_run(writer.path))
        live, steps, waiting = LiveCells(run, stacks, **options), list(np.ndindex(3, 2, 2)), []

        def catch_up():
            run.refresh()
            stacks.take_in()
            return live.advance(len(run) - 1, 60, growing=True)

        for number, step in enumerate(steps):
            waiting.append((number, take(writer, *step)))
            while number % 3 == 2 and waiting:
                writer.commit_result(*waiting.pop())
                catch_up()
        assert catch_up()
    assert live.finding.nuclei == (None if options else 0)
    traced = flimfuse.trace_cells(run.path, tmp_path / "a.csv", **live.finding.options)
    rows, courses = read_table(traced.table), live.traces(11, "fret_efficiency")
    rows = [row for row in rows if (row["position"], row["channel"]) == (POSITIONS[1], "GFP")]
    assert (traced.cells, courses.times.tolist()) == (4, [3, 13, 23])
    assert courses.cells.tolist() == sorted({int(row["cell"]) for row in rows})
    for row in rows:
        at = courses.cells.tolist().index(int(row["cell"])), courses.frames.tolist().index(int(row["frame"]))
        stated = float(row["fret_efficiency"]), float(row["fret_efficiency_std"])
        assert (courses.values[at], courses.errors[at]) == pytest.approx(stated, rel=1e-5)
    for frame in (10, 11):
        labels = stored_labels(traced)[frame]
        assert live.outlines(frame).keys() == {*courses.cells.tolist()}
        for cell, corners in live.outlines(frame).items():
            assert np.mean(Region(name="", corners=corners).mask(Y.shape) != (labels == cell)) < 0.02
    live.close()
