"""Regions in a real browser: no work and no click is lost, and exports show the view."""

import json
import re
import shutil
from contextlib import suppress

import cv2
import numpy as np
import pytest
from pages import cell, downloaded, drag, draw_box, expect, free_address, rows_of, shows, spot, type_in
from rigs import daemon_process, recorded, rig_file, until

import flimfuse
from flimfuse.processing.analysis.regions import drawn_regions

MARKUP = '<img src=x onerror="throw 1">'


@pytest.fixture
def opened(page, show, copied):
    show(page, copied.path)
    shows(page, 5, "lifetime")
    return page


@pytest.fixture
def three(page, show, copied):
    boxes = [
        {"name": name, "corners": [[20, x], [20, x + 40], [60, x + 40], [60, x]]}
        for name, x in zip("abc", (20, 100, 180), strict=True)
    ]
    (copied.path / "regions.json").write_text(json.dumps({"regions": boxes}))
    show(page, copied.path)
    expect(cell(page, 2, 1)).to_contain_text("±")
    return page


def names(run):
    return [region.name for region in drawn_regions(run.path)]


def holds(run, *wanted):
    with suppress(AssertionError):
        until(lambda: names(run) == list(wanted), 30)
    assert names(run) == list(wanted)


def test_two_tabs_keep_each_others_regions(opened, new_page, show, copied):
    show(other := new_page(), copied.path)
    shows(other, 5, "lifetime")
    draw_box(opened)
    type_in(opened, "#regions input", MARKUP)
    holds(copied, MARKUP)
    draw_box(other, (0.6, 0.1), (0.9, 0.3))
    for page in (opened, other):
        expect(page.locator("#outlines text").first).to_have_text(MARKUP)
        expect(page.locator("#outlines text")).to_have_count(2)
    first, _ = drawn_regions(copied.path)
    np.testing.assert_allclose([first.corners[0], first.corners[2]], [[47.5, 63.5], [143.5, 127.5]], atol=0.5)


def test_a_failed_save_is_in_the_export_and_is_tried_again(opened, copied):
    (file := copied.path / "regions.json").write_text('{"regions": [')
    draw_box(opened)
    assert {row["region"] for row in rows_of(downloaded(opened, ".csv"))} == {"Region 1"}
    expect(opened.locator("#problem")).to_contain_text("not saved yet")
    opened.on("dialog", lambda leaving: leaving.accept())
    opened.reload()
    expect(opened.locator("#regions input")).to_have_value("Region 1")
    assert file.read_text() == '{"regions": ['
    file.unlink()
    holds(copied, "Region 1")
    expect(opened.locator("#problem")).to_be_hidden()


def test_a_region_drawn_with_no_viewer_is_saved_though_the_viewer_is_back_before_its_daemon(
    page, viewer, film, tmp_path
):
    run = flimfuse.open_run(shutil.copytree(film.path, tmp_path / "runs" / "film"))
    config = rig_file(tmp_path, daemon__address=(at := free_address()))
    with daemon_process(config), viewer("--connect", at) as address:
        page.goto(address)
        page.click("#runs")
        page.click("#run-rows >> text=film")
        shows(page, 5, "lifetime")
    expect(page.locator("#problem")).to_contain_text("has ended")
    draw_box(page)
    with page.expect_response(re.compile("api/regions"), timeout=60_000) as first, viewer("--connect", at):
        assert not first.value.ok
        with daemon_process(config):
            holds(run, "Region 1")
            expect(page.locator("#regions input")).to_have_value("Region 1")


def test_a_double_click_deletes_one_region_which_undo_brings_back(three, copied):
    three.locator("#regions button").first.dblclick()
    expect(three.locator("#regions tr")).to_have_count(2)
    holds(copied, "b", "c")
    three.click("#undo")
    holds(copied, "b", "c", "a")
    three.keyboard.press("Control+Shift+Z")
    holds(copied, "b", "c")


def test_the_click_after_renaming_counts(three, copied):
    three.locator("#regions input").first.fill("renamed")
    three.mouse.click(*spot(three, "#regions tr:nth-child(2) button", 0.5, 0.5), delay=100)
    holds(copied, "renamed", "c")


def test_regions_are_selected_moved_and_reshaped_by_mouse_and_keyboard(three, copied):
    def becomes(corners):
        until(
            lambda: np.allclose(np.array(drawn_regions(copied.path)[1].corners)[::2], corners, atol=0.4), 30
        )

    def at(y, x):
        return (x + 0.5) / 256, (y + 0.5) / 192

    three.mouse.click(*spot(three, "#image", *at(40, 120)))
    expect(three.locator("#regions [aria-selected=true] input")).to_have_value("b")
    drag(three, "#image", at(40, 120), at(90, 130))
    becomes([[70, 110], [110, 150]])
    drag(three, "#image", at(70, 110), at(60, 80))
    becomes([[60, 80], [110, 150]])
    three.keyboard.press("Escape")
    three.locator("#regions tr").nth(1).focus()
    for key in ("ArrowDown", "ArrowDown", "Shift+ArrowLeft"):
        three.keyboard.press(key)
    becomes([[62, 80], [112, 149]])
    shows(three, 5)
    for key in ("Delete", *6 * ["Control+z"]):
        three.keyboard.press(key)
    until(lambda: np.allclose(drawn_regions(copied.path)[-1].corners[0], [20, 100]), 30)
    three.keyboard.press("n")
    holds(copied, "a", "c", "b", "Region 4")


def test_regions_belong_to_their_position(page, show, beside, tmp_path):
    run = recorded(tmp_path, {"sequence": {"stage_positions": [(0, 0, 0), (9, 0, 0)]}}, beside)
    show(page, flimfuse.process_run(run.path, "live").path)
    shows(page, 1, "lifetime")
    for position, other in ((1, "0"), (0, "1")):
        draw_box(page)
        page.select_option("#position", other)
        shows(page, other)
        expect(page.locator("#outlines polygon")).to_have_count(1 - position)
    until(lambda: [region.position for region in drawn_regions(run.path)] == [1, 0])


def test_the_picture_the_movie_and_the_report_show_the_view(three, copied, tmp_path):
    three.click("#layers [value=fret_efficiency]")
    three.fill("#time", "2")
    shows(three, 2, "fret_efficiency")
    for end, value in (("#low", -0.1), ("#high", 0.9)):
        type_in(three, end, value)
        expect(three.locator(end)).to_have_value(str(value))
    three.select_option("#colours", "plasma")
    three.get_by_label("Shade").uncheck()
    view = {"map": "fret_efficiency", "low": -0.1, "high": 0.9, "colours": "plasma", "shading": False}
    flimfuse.export_run(copied.path, tmp_path / "same.png", frame=2, **view)
    wanted = cv2.imread(str(tmp_path / "same.png"))
    assert np.array_equal(cv2.imread(str(downloaded(three, ".png"))), wanted)

    asked = []
    three.on(
        "request",
        lambda request: "api/export" in request.url and asked.append(request.post_data_json["view"]),
    )
    assert "FRET efficiency" in downloaded(three, ".html").read_text("utf-8")
    movie = cv2.VideoCapture(str(downloaded(three, ".mp4")))
    assert movie.get(cv2.CAP_PROP_FRAME_COUNT) == 6
    assert [(view.items() <= one.items(), one.get("frame"), len(one["regions"])) for one in asked] == [
        (True, 2, 3),
        (True, None, 3),
    ]
