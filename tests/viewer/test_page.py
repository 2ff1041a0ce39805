"""The page in a real browser, against a real daemon and worker."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from rigs import (
    daemon_process,
    flimfuse_command,
    latest,
    recorded,
    rig_file,
    rig_settings,
    until,
    worker_process,
)

import flimfuse
from flimfuse.processing.analysis.regions import drawn_regions
from flimfuse.registration.homography import transform
from flimfuse.registration.layout import to_pitches
from flimfuse.runs.inspection import Inspection
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.simulators.scenes import make_scene

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = '<img src=x onerror="throw 1">'


def spot(page, selector, across, down):
    box = page.locator(selector).bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, selector, start, end):
    page.mouse.move(*spot(page, selector, *start))
    page.mouse.down()
    page.mouse.move(*spot(page, selector, *end), steps=3)
    page.mouse.up()


def click_pixel(page, selector, shape, place):
    page.mouse.click(*spot(page, selector, *((np.add(place, 0.5) / shape)[::-1])))


def wait_for_other_frame(page):
    expect(page.locator("#stage")).to_have_attribute("data-layer", "lifetime")
    before = page.get_attribute("#stage", "data-frame")
    expect(page.locator("#stage")).not_to_have_attribute("data-frame", before)


def test_preview_record_measure_stop_and_reopen(page, viewer, tmp_path):
    with (
        daemon_process(rig_file(tmp_path, acquisition__fps=5.0)) as (client, _),
        viewer("--connect", client.address) as address,
    ):
        page.goto(address)
        expect(page.locator("#problem")).to_contain_text("No worker")
        with worker_process(client, tmp_path):
            page.click("#preview")
            wait_for_other_frame(page)
            expect(page.locator("#run-state")).to_have_text("Preview: not kept")
            page.fill("#exposure", "150")
            page.press("#exposure", "Enter")
            until(lambda: client.status().runs and latest(client).preview and exposure_ms(client) == 150)
            assert not list(tmp_path.glob("runs/*"))

            page.fill("#name", "a&b 'cells'")
            page.click("#record")
            expect(page.locator("#run-name")).to_have_text("a&b 'cells'.ome.zarr")
            expect(page.locator("#simulated")).to_be_visible()
            wait_for_other_frame(page)
            wait_for_other_frame(page)
            expect(page.locator("#health")).to_contain_text(
                re.compile(r"Backlog.*Dropped0.*Disk left.*Pile-up\d")
            )

            page.mouse.move(*spot(page, "#image", 0.5, 0.5))
            expect(page.locator("#decay-text")).to_contain_text(re.compile(r"Fit \d\.\d+ ± 0\.\d+ ns"))
            expect(page.locator("#marks circle")).to_have_count(9)
            page.click("#tools >> text=Box")
            drag(page, "#image", (0.25, 0.25), (0.5, 0.75))
            page.fill("#regions input", MARKUP)
            page.press("#regions input", "Enter")
            expect(page.locator("#outlines text")).to_have_text(MARKUP)
            page.click("#stop")
            expect(page.locator("#run-state")).to_have_text("Finished")
            run = flimfuse.open_run(latest(client).path)
    expect(page.locator("#problem")).to_contain_text("The viewer has ended")

    assert (run.info.settings["plan"]["exposure_ms"], run.dropped) == (150, [])
    (region,) = drawn_regions(run.path)
    np.testing.assert_allclose(
        [region.corners[0], region.corners[2]], [[47.5, 63.5], [143.5, 127.5]], atol=0.5
    )
    mask = region.mask(run[-1].lifetime.shape)
    mean = Inspection(run[-1]).means([mask])[0].lifetime
    with viewer(run.path) as address:
        page.goto(address)
        expect(page.locator("#stage")).to_have_attribute("data-frame", str(len(run) - 1))
        expect(page.locator("#driving")).to_be_hidden()
        expect(page.locator("#regions input")).to_have_value(MARKUP)
        expect(page.locator("#regions td").nth(1)).to_contain_text("±")
        assert float(page.locator("#regions td").nth(1).inner_text().split()[0]) == pytest.approx(
            mean, abs=0.0051
        )
        with page.expect_download() as download:
            page.select_option("#export", ".csv")
        rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert len(rows) == len(run)
        assert page.locator("#regions td").nth(2).inner_text() == rows[-1]["spad_samples"]


def exposure_ms(client):
    try:
        return flimfuse.open_run(latest(client).path).info.settings["plan"]["exposure_ms"]
    except (flimfuse.FlimfuseError, OSError):  # one preview is giving way to the next
        return None


def test_regions_belong_to_their_position_and_a_damaged_file_is_kept(page, viewer, tmp_path):
    run = recorded(tmp_path, {"sequence": {"stage_positions": [(0, 0, 0), (9, 0, 0)]}}).path
    flimfuse.process_run(run, "live")
    with viewer(run) as address:
        page.goto(address)
        expect(page.locator("#stage")).to_have_attribute("data-frame", "1")
        page.click("#tools >> text=Box")
        for position, other in ((1, "0"), (0, "1")):
            drag(page, "#image", (0.25, 0.25), (0.5 + position / 4, 0.75))
            until(lambda: position in [region.position for region in drawn_regions(run)])  # noqa: B023
            page.fill("#position", other)
            expect(page.locator("#stage")).to_have_attribute("data-frame", other)
            expect(page.locator("#outlines polygon")).to_have_count(1 - position)
        assert sorted(region.position for region in drawn_regions(run)) == [0, 1]

        (run / "regions.json").write_text('{"regions": [')
        drag(page, "#image", (0.6, 0.1), (0.9, 0.3))
        expect(page.locator("#toast")).to_contain_text("It is left as it is")
        page.reload()
        expect(page.locator("#stage")).to_have_attribute("data-frame", "1")
        page.click("#tools >> text=Box")
        drag(page, "#image", (0.6, 0.1), (0.9, 0.3))
        expect(page.locator("#toast")).to_contain_text("regions are not kept")
    assert (run / "regions.json").read_text() == '{"regions": ['


def test_sliders_layers_zoom_and_phasor_selection(page, viewer, tmp_path):
    sequence = {"stage_positions": [(0, 0, 0), (9, 0, 0)], "z_plan": {"range": 1, "step": 1}}
    run = recorded(tmp_path, {"frames": 2, "sequence": sequence}, simulation__scene="fret-cells")
    stage = page.locator("#stage")
    with viewer(run.path) as address:
        page.goto(address)
        expect(page.locator("#caption")).to_have_text("No result yet")
        run = flimfuse.process_run(run.path, "live")
        expect(page.locator('#stage[data-layer="lifetime"][data-frame="7"]')).to_be_visible()
        for axis, frame in (("position", 3), ("time", 2), ("z", 0)):
            page.fill(f"#{axis}", "0")
            expect(stage).to_have_attribute("data-frame", str(frame))
        page.click("#play")
        expect(stage).to_have_attribute("data-frame", "1")
        page.click("#follow")
        expect(stage).to_have_attribute("data-frame", "7")

        for text, layer in (
            ("Error", "lifetime_std"),
            ("Overlay", "overlay"),
            ("SPAD", "spad"),
            ("Samples", "lifetime"),
        ):
            page.click(f"#layers >> text={text}")
            expect(stage).to_have_attribute("data-layer", layer)
        expect(page.locator("#wipe")).to_be_visible()
        page.click("#layers >> text=Lifetime")
        expect(page.locator("#wipe")).to_be_hidden()

        field_um = 256 * run.results.registrations[0].pixel_um
        for _ in range(2):
            width = page.locator("#image").bounding_box()["width"]
            length, unit = page.inner_text("#scale-bar").split()
            assert unit == "µm"
            assert page.locator("#scale-bar i").bounding_box()["width"] / width == pytest.approx(
                float(length) / field_um, rel=0.01
            )
            page.mouse.move(*spot(page, "#stage", 0.4, 0.4))
            page.mouse.wheel(0, -500)
            until(lambda: page.locator("#image").bounding_box()["width"] > 2 * width)  # noqa: B023

        page.fill("#high", "9")
        page.press("#high", "Enter")
        expect(page.locator("#ticks")).to_contain_text("8")
        page.click("#spread >> text=Phasor")
        expect(page.locator("#phasor-text")).to_contain_text("Drag a circle")
        drag(page, "#phasor", (0.42, 0.28), (0.55, 0.28))
        expect(page.locator("#phasor-text")).to_contain_text(re.compile(r"^[1-9]\d% of the light"))
        expect(page.locator("#veil")).to_be_visible()


def test_points_picked_on_the_raw_pictures_register_the_rig(page, viewer, tmp_path):
    config = rig_file(tmp_path, simulation__calibrated=False)
    true = SimulatedRig(rig_settings(tmp_path, simulation__calibrated=False)).registration
    with daemon_process(config) as (client, _), viewer("--connect", client.address) as address:
        assert "not registered" in client.wait(client.acquire(1)).withheld
        page.goto(address)
        expect(page.locator("#stage")).to_have_attribute("data-layer", "camera")
        expect(page.locator("#problem")).to_contain_text("not registered")
        page.click("#register")
        expect(page.locator("#points-save")).to_be_disabled()
        expect(page.locator("#points")).to_be_visible()
        until(lambda: page.locator("#spad-stage canvas").bounding_box()["width"] > 300)
        for y, x in [(4, 2.5), (5, 28.5), (43, 26.5), (42, 4.5), (20, 14.5), (33, 18.5)]:
            seen = transform(true.matrix, to_pitches([y, x], "flimera", (48, 32)))
            click_pixel(page, "#camera-stage canvas", (512, 512), seen)
            click_pixel(page, "#spad-stage canvas", (48, 32), (y, x))
        page.click("#points-save")
        expect(page.locator("#toast")).to_contain_text("The points agree")
        assert "not registered" not in (client.wait(client.acquire(1)).withheld or "")
    found = type(true).model_validate_json(Path(tmp_path, "calibration/registration.json").read_text())
    places = np.array([[5.0, 5], [40, 55], [24, 32]])
    np.testing.assert_allclose(transform(found.matrix, places), transform(true.matrix, places), atol=1.5)


def test_a_run_made_from_a_lifetime_map_has_samples_but_no_decays(page, viewer, tmp_path):
    scene = make_scene("membranes", (64, 96), 0)
    np.save(tmp_path / "image.npy", scene.brightness)
    np.save(tmp_path / "map.npy", scene.lifetime[::4, ::4])
    flimfuse_command("upsample", "image.npy", "map.npy", "--preset", "live", "--out", "run", cwd=tmp_path)
    with viewer(tmp_path / "run") as address:
        page.goto(address)
        expect(page.locator("#scale-bar")).to_contain_text("pixels")
        expect(page.locator("#simulated")).to_be_hidden()
        page.mouse.move(*spot(page, "#image", 0.5, 0.5))
        expect(page.locator("#decay-text")).to_contain_text("no photon counts")
        page.click("#tools >> text=Box")
        drag(page, "#image", (0.24, 0.24), (0.49, 0.49))
        expect(page.locator("#regions td").nth(2)).to_have_text("24")
        page.click("#spread >> text=Phasor")
        expect(page.locator("#phasor-text")).to_contain_text("need photon histograms")
        page.click("#layers >> text=Samples")
        expect(page.locator("#wipe")).to_be_visible()
