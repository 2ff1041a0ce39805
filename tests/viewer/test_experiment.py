"""An experiment from the page alone, against a real daemon and worker.

FLIMFUSE_SHOTS names a folder for a screenshot of each step.
"""

import os
import re
from pathlib import Path

import pytest
from pages import (
    cell,
    downloaded,
    draw_box,
    expect,
    figure,
    rows_of,
    shows,
    shows_another_frame,
    spot,
    type_in,
    with_error,
)
from rigs import daemon_process, latest, rig_file, until, worker_process

import flimfuse
from flimfuse.processing.analysis.regions import drawn_regions

WELLS, CHANNELS, TIMES = {"control": -40, "treated": 40}, ("GFP", "mCherry"), 60
CUT_OFF = """() => [...document.querySelectorAll("button, select, input, h1, h2, dd, th, td, .plot")]
  .filter((part) => {
    const { width, right, bottom } = part.getBoundingClientRect();
    return width && (right > innerWidth || bottom > innerHeight || part.scrollWidth > part.clientWidth + 1);
  }).map((part) => part.outerHTML)"""


@pytest.fixture(scope="module")
def service(viewer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    config = rig_file(
        folder, acquisition__fps=5.0, simulation__scene="fret-cells", simulation__readout_hz=25e3
    )
    with (
        daemon_process(config) as (client, _),
        viewer("--connect", client.address) as address,
        worker_process(client, folder) as worker,
    ):
        yield client, address, worker


def step_done(page, name):
    if folder := os.environ.get("FLIMFUSE_SHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
    assert not page.evaluate(CUT_OFF)


def test_two_positions_and_two_channels_are_set_up_recorded_traced_and_exported(page, service):
    client, address, _ = service
    page.goto(address)
    expect(page.locator("#empty")).to_contain_text("Press Preview")
    page.click("#preview")
    shows(page, layer="lifetime")
    step_done(page, "1-preview")

    page.select_option("#light", "mCherry")
    until(lambda: client.controls().channel == "mCherry")
    for name, x in WELLS.items():
        type_in(page, "#stage-x", x)
        page.get_by_label("More y").click()
        type_in(page, "#position-name", name)
        expect(page.locator("#positions")).to_contain_text(name)
    page.get_by_label("More z").dblclick()
    expect(page.locator("#stage-z")).to_have_value("2")
    page.click("#positions >> text=control")
    expect(page.locator("#stage-x")).to_have_value("-40")
    for name in CHANNELS:
        page.get_by_role("checkbox", name=name).check()
    for field, value in (
        ("#loops", TIMES),
        ("#interval", 1),
        ("#name", "drug test"),
        ("#mark-text", "drug added"),
    ):
        page.fill(field, str(value))
    expect(page.locator("#plan-text")).to_contain_text("60 time points × 2 positions × 2 channels")
    step_done(page, "2-set-up")

    page.click("#record")
    page.select_option("#position", label="treated")
    page.click("#mark")
    expect(page.locator("#frame")).to_contain_text("after “drug added”")
    page.click("#pause")
    page.click("#cells")
    expect(page.locator("#cells-text")).to_contain_text("Click one")
    expect(page.locator("#run-state")).to_have_text("Paused")
    step_done(page, "3-recording")
    stored = latest(client).stored
    page.click("#pause")
    until(lambda: latest(client).stored >= stored + 8)
    page.click("#stop")

    expect(page.locator("#run-state")).to_have_text("Finished")
    run = flimfuse.open_run(latest(client).path)
    planned = TIMES * [(well, channel) for well in WELLS for channel in CHANNELS]
    assert [(frame.position, frame.channel) for frame in run.frames] == planned[: len(run)]
    traced = [frame.index for frame in run.frames[3::4]]
    assert [frame.stage_um for frame in run.frames[1:3]] == [(-40, 10, 0), (40, 20, 0)]
    assert [event.text or event.what for event in run.events] == ["drug added", "pause", "resume"]
    page.select_option("#channel", label="mCherry")
    expect(page.locator("#cells-frame")).to_have_text(f"frame {traced[-1]}")
    expect(page.locator("#frame")).to_contain_text(re.compile("treated, mCherry.*after “drug added”"))
    page.mouse.click(*spot(page, "#image", 0.55, 0.4))
    number = page.get_attribute("#cell-outlines .selected", "data-cell")
    draw_box(page, (0.1, 0.6), (0.3, 0.9))
    page.mouse.move(0, 0)
    expect(cell(page, 0, 1)).to_contain_text("±")
    expect(page.locator("#courses")).to_have_attribute("aria-label", re.compile("Marks: drug added"))
    step_done(page, "4-traced")

    trace = [
        row
        for row in rows_of(downloaded(page, "-cells.csv"))
        if (row["cell"], row["channel"]) == (number, "mCherry")
    ]
    assert [(int(row["frame"]), row["position"]) for row in trace] == [(index, "treated") for index in traced]
    last = with_error(float(trace[-1]["lifetime_ns"]), float(trace[-1]["lifetime_std_ns"]))
    expect(page.locator("#cells-text")).to_have_text(f"Cell {number}: {last} ns")
    rows = rows_of(downloaded(page, ".csv"))
    assert [int(row["frame"]) for row in rows] == [f.index for f in run.frames if f.position == "treated"]
    assert cell(page, 0, 2).inner_text() == next(
        row["spad_samples"] for row in rows if int(row["frame"]) == traced[-1]
    )
    page.click("#runs")
    expect(page.locator("#run-rows tr")).to_contain_text(
        [re.compile(r"drug test.*Finished\s*drug added", re.DOTALL)]
    )
    step_done(page, "5-runs")
    client.forget_position()


def test_a_preview_exports_the_frames_that_it_still_has_and_hands_on_its_regions(page, service):
    client, address, _ = service
    page.goto(address)
    page.fill("#fps", "10")
    page.click("#preview")
    expect(page.locator("#run-state")).to_have_text("Preview: not kept")
    until(lambda: latest(client).stored > 30)
    shows(page, layer="lifetime")
    draw_box(page)
    page.click("#stop")
    expect(page.locator("#run-state")).to_have_text("Preview stopped")
    numbers = [int(row["frame"]) for row in rows_of(downloaded(page, ".csv"))]
    assert numbers and min(numbers) >= latest(client).stored - 22
    page.fill("#frames", "2")
    page.click("#record")
    until(lambda: not latest(client).preview and drawn_regions(Path(latest(client).path)))
    client.wait(latest(client))


def test_when_the_worker_goes_the_camera_and_its_figures_go_on(page, service):
    client, address, worker = service
    client.acquire()
    page.goto(address)
    shows(page, layer="lifetime")
    worker.kill()
    expect(page.locator("#problem")).to_contain_text("No worker")
    stored = latest(client).stored
    until(lambda: int(page.get_attribute("#stage", "data-frame") or 0) > stored, 30)
    until(lambda: int(figure(page, "In frame").inner_text()) > stored, 30)
    page.click("#layers >> text=Camera")
    shows(page, layer="camera")
    shows_another_frame(page)
