"""The page's controls in a real browser, against a real daemon. It has no worker."""

import re
import time
from contextlib import suppress

import numpy as np
import pytest
from pages import daemon_with_viewer, expect, figure, free_address, pixel, shows, shows_another_frame, type_in
from rigs import daemon_process, latest, rig_file, rig_settings, until

import flimfuse
from flimfuse.acquisition.client import Client
from flimfuse.core.geometry import Registration
from flimfuse.registration.homography import transform
from flimfuse.registration.layout import to_pitches
from flimfuse.simulators.rig import SimulatedRig

WATCH_MESSAGES = """() => {
  window.said = new Set();
  const note = () => [problem, empty, toast].forEach((part) => said.add(part.textContent));
  new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


@pytest.fixture(scope="module")
def rig(viewer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    config = rig_file(folder, acquisition__fps=5.0, simulation__pool=2)
    with daemon_process(config) as (client, _), viewer("--connect", client.address) as address:
        yield client, address, folder


@pytest.fixture
def client(rig, page):
    client, address, _ = rig
    page.goto(address)
    yield client
    until(lambda: all(run.state == "closed" for run in client.stop().runs))


def plan_of(client):
    with suppress(flimfuse.FlimfuseError, OSError):  # one preview is giving way to the next
        return flimfuse.open_run(latest(client).path).info.settings["plan"]
    return {}


def is_now(client, state, preview):
    until(
        lambda: client.status().runs and (latest(client).state, latest(client).preview) == (state, preview),
        30,
    )


def preview(page, client):
    page.click("#preview")
    is_now(client, "recording", True)
    expect(page.locator("#run-state")).to_have_text("Preview: not kept")


@pytest.mark.parametrize(
    ("button", "state", "previewing"),
    [("record", "recording", False), ("stop", "closed", True), ("pause", "paused", True)],
)
def test_the_first_click_after_typing_a_setting_counts(page, client, button, state, previewing):
    preview(page, client)
    page.fill("#exposure", "120")
    box = page.locator(f"#{button}").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9, delay=30)
    until(lambda: plan_of(client).get("exposure_ms") == 120, 30)
    is_now(client, state, previewing)
    expect(page.locator("#run-state")).to_have_text(
        re.compile(f"^Recording|{state.replace('closed', 'stopped')}")
    )


def test_a_refused_setting_leaves_the_preview_running_and_is_called_by_its_label(page, client):
    preview(page, client)
    for value in (900, 0):  # the daemon refuses the first, and a plan cannot hold the second
        type_in(page, "#exposure", value)
        expect(page.locator("#toast")).to_contain_text(str(value))
        is_now(client, "recording", True)
        expect(page.locator("#toast")).to_contain_text(re.compile("exposure", re.IGNORECASE))
        assert not re.search(r"_|plan\.|fps", page.inner_text("#toast"))
        expect(page.locator("#exposure")).to_have_value("")
    shows_another_frame(page)


def test_after_a_reload_and_in_another_tab_record_takes_the_previews_settings(page, new_page, client):
    page.fill("#exposure", "150")
    preview(page, client)
    page.reload()
    expect(page.locator("#exposure")).to_have_value("150")
    (other := new_page()).goto(page.url)
    expect(other.locator("#exposure")).to_have_value("150")
    other.fill("#name", "a&b 'cells'")
    other.click("#record")
    expect(page.locator("#run-name")).to_have_text("a&b 'cells'.ome.zarr")
    assert plan_of(client)["exposure_ms"] == 150


def test_restarting_a_preview_flashes_no_error(page, client):
    preview(page, client)
    page.evaluate(WATCH_MESSAGES)
    for exposure in range(101, 105):
        type_in(page, "#exposure", exposure)
        until(lambda: plan_of(client).get("exposure_ms") == exposure)  # noqa: B023
        shows_another_frame(page)
    assert not [
        text
        for text in page.evaluate("[...said]")
        if re.search("Errno|No such|missing|not there|no longer", text)
    ]


def test_a_double_click_on_stop_keeps_the_backlog(page, new_page, client):
    page.click("#record")
    until(lambda: client.status().runs and latest(client).state == "recording" and latest(client).stored)
    expect(page.locator("#stop")).to_be_enabled()
    box = page.locator("#stop").bounding_box()
    for _ in range(2):  # so slowly that the second comes when the recording is over
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page.locator("#run-state")).not_to_have_text("Recording")
    page.reload()
    expect(page.locator("#run-state")).to_have_text("Processing")
    page.click("#let-go")
    expect(page.locator("#problem")).to_contain_text(re.compile(r"frames have no result.*flimfuse process"))


def test_the_rate_leaves_pauses_out(page, client):
    client.acquire()
    for frames, then in ((3, client.pause), (6, client.stop)):
        until(lambda: latest(client).stored >= frames)  # noqa: B023
        then()
        if then == client.pause:
            time.sleep(2)
            client.resume()
    expect(page.locator("#run-state")).to_have_text("Processing")
    assert float(figure(page, "Rate").inner_text().split()[0]) == pytest.approx(5, rel=0.1)


def test_a_plan_comes_from_the_fields_or_a_file(page, client, tmp_path):
    page.fill("#z-range", "2")
    page.click("#record")
    expect(page.locator("#toast")).to_have_text("z step is empty.")
    page.fill("#z-step", "0")
    page.click("#record")
    expect(page.locator("#toast")).to_contain_text(re.compile("^z step must be above 0"))
    page.fill("#z-step", "2")
    (tmp_path / "wells.yaml").write_text("stage_positions: [{x: 3, y: 4, name: A1}]")
    page.set_input_files("#plan-file", tmp_path / "wells.yaml")
    expect(page.locator("#plan-text")).to_have_text("Record takes a z-stack × wells.yaml × 1 frame.")
    page.click("#record")
    expect(figure(page, "Frames")).to_have_text("2 / 2")
    frames = flimfuse.open_run(latest(client).path).frames
    assert [(frame.position, frame.stage_um) for frame in frames] == [("A1", (3, 4, -1)), ("A1", (3, 4, 1))]


def test_picked_points_register_the_rig_and_a_double_click_keeps_the_backup(page, client, rig):
    true, folder = SimulatedRig(rig_settings(rig[2])).registration, rig[2] / "calibration"
    client.move(0, 0, 0)
    page.fill("#frames", "1")
    page.click("#record")
    expect(figure(page, "Frames")).to_have_text("1 / 1")
    page.click("#register")
    expect(page.locator("#points")).to_be_visible()
    expect(page.locator("#points-save")).to_be_disabled()
    until(lambda: page.locator("#spad-stage canvas").bounding_box()["width"] > 300)
    for y, x in [(4, 2.5), (5, 28.5), (43, 26.5), (42, 4.5), (20, 14.5), (33, 18.5)]:
        seen = transform(true.matrix, to_pitches([y, x], "flimera", (48, 32)))
        page.mouse.click(*pixel(page, "#camera-stage canvas", (512, 512), seen))
        page.mouse.click(*pixel(page, "#spad-stage canvas", (48, 32), (y, x)))
    folder.mkdir()
    (folder / "registration.json").write_text(old := true.model_dump_json())
    saves = []
    page.on("request", lambda request: "api/register" in request.url and saves.append(request))
    page.dblclick("#points-save")
    expect(page.locator("#toast")).to_contain_text("The points agree")
    assert page.request.fetch(saves[0]).ok  # as if it had been sent twice
    assert len(saves) == 1
    assert [file.read_text() for file in folder.glob("earlier/*")] == [old]
    found, places = (
        Registration.model_validate_json((folder / "registration.json").read_text()),
        np.array([[5.0, 5], [40, 55]]),
    )
    np.testing.assert_allclose(transform(found.matrix, places), transform(true.matrix, places), atol=1.5)


def test_the_page_of_a_dead_daemon_says_so_and_carries_on_when_it_is_back(page, tmp_path):
    config = rig_file(
        tmp_path, daemon__address=(at := free_address()), acquisition__fps=5.0, simulation__calibrated=False
    )
    with daemon_with_viewer(config) as (address, daemon):
        page.goto(address)
        page.click("#record")
        shows(page, layer="camera")
        expect(page.locator("#problem")).to_contain_text("not registered")
        daemon.kill()
        expect(page.locator("#problem")).to_contain_text("The daemon has ended")
    with daemon_with_viewer(config):
        expect(page.locator("#run-state")).to_have_text("Killed")
        expect(page.locator("#problem")).to_contain_text("flimfuse process")
        preview(page, Client(at))
