"""Stored runs in a real browser: every panel shows the frame that it names, and only what a run has."""

import re
import shutil

import numpy as np
import pytest
from one_detector_runs import camera_run, spad_run
from pages import cell, drag, draw_box, expect, figure, pixel, shows, spot, type_in, with_error
from rigs import recorded, until
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.processing.analysis.regions import drawn_regions
from flimfuse.processing.photon_sums import frames_pooled
from flimfuse.runs.inspection import Inspection
from flimfuse.simulators.scenes import make_scene
from flimfuse.storage.run.journal import JOURNAL, JournalReader, as_lines
from flimfuse.storage.run.records import Ended, Result

GRID = (192, 256)
DRAWN_ON = (
    "canvas => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"
)
REDS = """canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]
    .filter((_, i) => i % 4 === 0)"""


def mean_of(run, frame):
    (region,) = until(lambda: drawn_regions(run.path))
    (mean,) = Inspection(run[frame]).means([region.mask(GRID)])
    return with_error(mean.lifetime, mean.lifetime_std)


def rewrite_journal(run, change):
    records = [change(record) for record in JournalReader(run.path).read()]
    (run.path / JOURNAL).write_bytes(as_lines(*filter(None, records)))


def greys(page):
    return np.array(page.eval_on_selector("#image", REDS))


def test_a_dropped_frame_moves_no_other_and_places_have_their_names(page, show, beside, tmp_path):
    wells = [{"x": 9 * n, "y": 0, "z": 0, "name": name} for n, name in enumerate(("A1", "B2", "C3"))]
    sequence = {
        "stage_positions": wells,
        "time_plan": {"interval": 0, "loops": 2},
        "z_plan": {"range": 1, "step": 1},
    }
    run = recorded(tmp_path, {"sequence": sequence}, beside, simulation__lost_share=0.1, simulation__seed=1)
    taken = {(frame.step["p"], frame.step["z"], frame.step["t"]): frame for frame in run.frames}
    assert 6 < len(taken) < 12
    show(page, run.path)
    shows(page, run.frames[-1].index)
    for p, z, t in np.ndindex(3, 2, 2):
        page.select_option("#position", label=wells[p]["name"])
        page.fill("#z", str(z))
        page.fill("#time", str(t))
        frame = taken.get((p, z, t))
        shows(page, frame.index if frame else "")
        if frame:
            expect(page.locator("#frame")).to_contain_text(f"{wells[p]['name']}, z {z} ({z - 0.5} µm)")
        else:
            expect(page.locator("#empty")).to_contain_text("dropped")


@pytest.mark.parametrize("fault", ["missing", "damaged", "unprocessed"])
def test_a_frame_without_a_result_shows_no_other_frames_numbers(page, show, copied, fault):
    file = copied.result_array(copied.results, "lifetime").file(2)
    if fault == "unprocessed":
        rewrite_journal(copied, lambda r: None if isinstance(r, Result) and r.frame == 2 else r)
    else:
        file.unlink() if fault == "missing" else file.write_bytes(file.read_bytes()[:-9])
    show(page, copied.path)
    shows(page, 5, "lifetime")
    draw_box(page)
    page.mouse.move(0, 0)
    expect(cell(page, 0, 1)).to_have_text(mean_of(copied, 5))
    expect(page.locator("#decay-text")).to_contain_text("Fit")
    page.fill("#time", "2")
    expect(cell(page, 0, 1)).to_have_text("–")
    expect(page.locator("#decay-text")).not_to_contain_text("Fit")
    shows(page, 2)
    if fault == "unprocessed":
        expect(page.locator("#unit")).to_have_text("counts")
    else:
        expect(page.locator("#empty")).to_contain_text(f"is {fault}")
        assert not page.eval_on_selector("#histogram", DRAWN_ON)
    expect(cell(page, 0, 1)).to_have_text(mean_of(flimfuse.process_run(copied.path), 2))


def test_the_decay_is_never_left_behind(page, show, copied):
    show(page, copied.path)
    shows(page, 5, "lifetime")
    text, place = page.locator("#decay-text"), (80, 100)
    page.mouse.move(*pixel(page, "#image", GRID, place))
    expect(page.locator("#marks circle")).to_have_count(9)
    page.select_option("#pooling", "49")
    expect(page.locator("#marks circle")).to_have_count(49)
    page.fill("#time", "1")
    expect(text).to_contain_text(with_error(copied[1].lifetime[place], copied[1].lifetime_std[place]))
    page.mouse.move(0, 0)
    page.fill("#time", "3")
    expect(text).to_have_text("Point at the image.")


def test_the_panels_follow_new_results(page, show, copied):
    show(page, copied.path)
    shows(page, 5, "lifetime")
    page.fill("#time", "3")
    draw_box(page)
    expect(cell(page, 0, 1)).to_have_text(before := mean_of(copied, 3))
    page.mouse.move(*pixel(page, "#image", GRID, (80, 100)))

    def before_the_first_result(step, done):
        if done == 0 and step.startswith("Processing"):
            expect(cell(page, 0, 1)).to_have_text("–")
            waited.append(step)

    waited = []
    redone = flimfuse.process_run(
        copied.path, progress=before_the_first_result, method="phasor", pool_frames=False
    )
    assert waited
    assert mean_of(redone, 3) != before
    expect(cell(page, 0, 1)).to_have_text(mean_of(redone, 3))

    def cursor_is_new():
        at = re.search(r"x (\d+), y (\d+): (.*) ns\n", page.inner_text("#decay-text"))
        place = at and (int(at[2]), int(at[1]))
        return at and at[3] == with_error(redone[3].lifetime[place], redone[3].lifetime_std[place])

    until(cursor_is_new, 30)
    expect(page.locator("#layers")).not_to_contain_text(re.compile("FRET|Pooled"))


@pytest.mark.parametrize("layer", ["camera", "spad"])
def test_the_panels_go_on_beside_a_raw_picture(page, show, copied, layer):
    show(page, copied.path)
    shows(page, 5, "lifetime")
    draw_box(page)
    expect(cell(page, 0, 1)).to_have_text(mean_of(copied, 5))
    page.click(f"#layers [value={layer}]")
    page.fill("#time", "1")
    shows(page, 1, layer)
    page.mouse.move(*spot(page, "#image", 0.52, 0.48))
    text = page.locator("#decay-text")
    expect(text).to_contain_text(re.compile(r"counts\s+Fit \d"))
    x, y, value = map(int, re.match(r"\D+(\d+), y (\d+): (\d+)", text.inner_text()).groups())
    assert value == (copied[1].camera if layer == "camera" else copied[1].cube.counts.sum(axis=-1))[y, x]
    expect(cell(page, 0, 1)).to_have_text(mean_of(copied, 1))


def test_the_cursor_and_the_table_read_the_map_on_show(page, show, copied):
    show(page, copied.path)
    shows(page, 5, "lifetime")
    draw_box(page)
    frame, at = copied[5], (80, 100)
    page.click("#layers [value=fret_efficiency]")
    page.mouse.move(*pixel(page, "#image", GRID, at))
    fret = with_error(frame.image("fret_efficiency")[at], frame.image("fret_efficiency_std")[at])
    expect(page.locator("#decay-text")).to_contain_text(f"FRET efficiency at x 100, y 80: {fret} Fit")
    means = Inspection(frame).label_means(drawn_regions(copied.path)[0].mask(GRID).astype(np.uint16), 1)[
        "fret_efficiency"
    ]
    expect(cell(page, 0, 1)).to_have_text(with_error(means.value[0], means.std[0]))

    page.click("#layers >> text=Pooled")
    page.mouse.move(*pixel(page, "#image", GRID, at))
    pooled = frames_pooled(frame.sums)
    expect(page.locator("#decay-text")).to_contain_text(f": {pooled[20, 12]:g} frames")
    assert 3 < pooled.mean() == pytest.approx(frame.quality["pooled_frames"], abs=0.3)
    assert pooled.max() == 6


@pytest.mark.parametrize(
    ("error", "badge", "words"),
    [
        (None, "Killed", r"cut off.*flimfuse process"),
        ("The disk is full.", "Ended early", "The disk is full"),
    ],
)
def test_a_killed_or_failed_run_says_so(page, show, copied, error, badge, words):
    rewrite_journal(copied, lambda r: error and Ended(error=error) if isinstance(r, Ended) else r)
    show(page, copied.path)
    expect(page.locator("#problem")).to_contain_text(re.compile(words))
    expect(page.locator("#run-state")).to_have_text(badge)
    expect(figure(page, "Dropped")).to_have_text("0" if error else "unknown")


def test_a_grey_picture_has_a_range_that_holds_still_and_no_colour_controls(page, show, film):
    show(page, film.path)
    page.click("#layers >> text=Intensity")
    shows(page, 5, "intensity")
    expect(page.locator("#colours")).to_be_hidden()
    expect(page.locator("#shading")).to_be_hidden()
    low, high = (float(page.input_value(end)) for end in ("#low", "#high"))
    for frame, top in ((0, high), (1, 2 * high)):
        if top != high:
            type_in(page, "#high", top)
        page.fill("#time", str(frame))
        shows(page, frame)
        wanted = np.clip(255 * (film[frame].intensity.ravel() - low) / (top - low), 0, 255)
        until(lambda: np.allclose(greys(page), wanted, atol=0.7), 30)  # noqa: B023


def test_a_fused_run_shows_each_raw_view(page, show, beside, tmp_path):
    views = np.random.default_rng(0).poisson(np.reshape([100, 900], (2, 1, 1)), (2, 64, 64)).astype(np.uint16)
    for name, view in zip("ab", views, strict=True):
        np.save(tmp_path / f"{name}.npy", view)
    arguments = ["fuse", tmp_path / "a.npy", tmp_path / "b.npy", "--out", beside]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    show(page, beside)
    page.click("#layers >> text=Camera")
    shows(page, 0, "camera")
    assert np.corrcoef(greys(page), views[0].ravel())[0, 1] > 0.99
    page.fill("#shot", "1")
    page.mouse.move(*pixel(page, "#image", (64, 64), (20, 30)))
    expect(page.locator("#decay-text")).to_have_text(f"Camera at x 30, y 20: {views[1, 20, 30]} counts")
    expect(page.locator("#caption")).to_have_text("Raw camera frame: exposure 2 of 2")


def test_a_mosaics_samples_are_a_pitch_wide(page, show, beside, tmp_path):
    tiles = recorded(tmp_path, {"sequence": {"grid_plan": {"rows": 1, "columns": 2, "overlap": 20}}})
    flimfuse.stitch_run(tiles.path, beside, "live")
    show(page, beside)
    page.click("#layers >> text=Samples")
    expect(page.locator("#wipe")).to_be_visible()
    assert np.mean(np.array(page.eval_on_selector("#samples", REDS)) > 0) > 0.3  # half of a FLIMera is blind
    expect(page.locator("#layers button")).to_have_text(["Lifetime", "Samples", "Error", "Intensity"])
    expect(page.locator("#spread >> text=Phasor")).to_be_hidden()


def test_a_camera_run_offers_what_it_has_and_its_caveat(page, show, beside):
    run, refused = camera_run(beside), []
    corners = [[-1, -1], [-1, 64], [48, 64], [48, -1]]
    (run / "regions.json").write_text(f'{{"regions": [{{"name": "all", "corners": {corners}}}]}}')
    page.on("response", lambda response: response.ok or refused.append(response.url))
    show(page, run)
    expect(page.locator("#caveat")).to_contain_text("can invent detail")
    expect(cell(page, 0, 1)).to_have_text("131.5")
    expect(page.locator("#layers button")).to_have_text(["Intensity", "Intensity error", "Camera"])
    expect(page.locator("#decay")).to_be_hidden()
    page.click("#layers [value=intensity_std]")
    page.mouse.move(*pixel(page, "#image", (48, 64), (5, 20)))
    expect(page.locator("#decay-text")).to_have_text("Intensity error at x 20, y 5: 12")
    assert not refused


def test_a_run_from_cubes_alone_has_samples_and_decays_but_no_camera(page, show, beside):
    show(page, spad_run(beside))
    expect(page.locator("#layers button")).to_have_text(["Lifetime", "Samples", "Error", "Intensity", "SPAD"])
    expect(page.locator("#health")).to_contain_text(re.compile(r"Photons\s*\d+$"))
    page.select_option("#pooling", "1")
    page.mouse.move(*pixel(page, "#image", (48, 64), (3, 4)))
    expect(page.locator("#decay-text")).to_contain_text(re.compile(r"2\.00 ± 0\.10 ns\s+Fit [12]\."))
    assert [page.get_attribute("#marks circle", axis) for axis in ("cy", "cx")] == ["1.5", "5.5"]
    for text, layer in (("SPAD", "spad"), ("Samples", "lifetime")):
        page.click(f"#layers >> text={text}")
        shows(page, 1, layer)
    assert all(page.eval_on_selector("#samples", REDS)[-32:])


def test_a_run_made_from_a_lifetime_map_has_samples_but_no_decays(page, show, beside, tmp_path):
    scene = make_scene("membranes", (64, 96), 0)
    np.save(tmp_path / "image.npy", scene.brightness)
    np.save(tmp_path / "map.npy", scene.lifetime[::4, ::4])
    arguments = [
        "upsample",
        tmp_path / "image.npy",
        tmp_path / "map.npy",
        "--preset",
        "live",
        "--out",
        beside,
    ]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    show(page, beside)
    expect(page.locator("#scale-bar")).to_contain_text("pixels")
    expect(page.locator("#simulated")).to_be_hidden()
    expect(page.locator("#decay-text")).to_contain_text("no photon counts")
    draw_box(page, (0.24, 0.24), (0.49, 0.49))
    expect(cell(page, 0, 2)).to_have_text("24")
    page.click("#layers >> text=Samples")
    expect(page.locator("#wipe")).to_be_visible()


def test_playing_zooming_and_phasors_and_a_reload_keeps_the_view(page, show, film):
    show(page, film.path)
    shows(page, 5)
    page.click("#play")
    shows(page, 2)
    page.click("#follow")
    shows(page, 5)
    page.keyboard.press("ArrowLeft")
    page.click("#layers >> text=Overlay")
    shows(page, 4, "overlay")
    page.click("#layers >> text=Error")
    shows(page, 4, "lifetime_std")
    for _ in range(2):
        width = page.locator("#image").bounding_box()["width"]
        length, unit = page.inner_text("#scale-bar").split()
        um_per_dot = GRID[1] * film.results.registrations[0].pixel_um / width
        assert unit == "µm"
        assert page.locator("#scale-bar i").bounding_box()["width"] * um_per_dot == pytest.approx(
            float(length), rel=0.01
        )
        page.mouse.move(*spot(page, "#stage", 0.4, 0.4))
        page.mouse.wheel(0, -500)
        until(lambda: page.locator("#image").bounding_box()["width"] > 2 * width)  # noqa: B023
    type_in(page, "#high", 9)
    page.select_option("#colours", "turbo")
    page.click("#spread >> text=Phasor")
    expect(page.locator("#phasor-text")).to_contain_text("Drag a circle")
    drag(page, "#phasor", (0.42, 0.28), (0.55, 0.28))
    box = page.locator("#image").bounding_box()

    page.reload()
    shows(page, 4, "lifetime_std")
    expect(page.locator("#ticks")).to_contain_text("8")
    expect(page.locator("#colours")).to_have_value("turbo")
    expect(page.locator("#phasor-text")).to_contain_text(re.compile(r"^[1-9]\d+% of the light"))
    expect(page.locator("#veil")).to_be_visible()
    assert page.locator("#image").bounding_box() == box


def test_the_folders_runs_are_listed_and_each_tab_shows_its_own(new_page, show, film, copied):
    rewrite_journal(copied, lambda r: None if isinstance(r, Result) and r.frame > 3 else r)
    first, second = new_page(), new_page()
    for page in (first, second):
        show(page, film.path)
    second.click("#runs")
    row = second.locator("#run-rows tr", has_text=copied.path.name)
    expect(row).to_contain_text("2 unprocessed")
    row.click()
    shows(second, 3)
    expect(second.locator("#problem")).to_contain_text(
        re.compile(r"2 of 6 frames have no result.*flimfuse process")
    )
    expect(first.locator("#run-name")).to_have_text("film")
    shows(first, 5)
    shutil.rmtree(copied.path)
    expect(second.locator("#problem")).to_contain_text("is not there")
