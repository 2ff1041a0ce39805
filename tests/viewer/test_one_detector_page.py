"""Runs from one detector alone."""

import numpy as np
import pytest
from one_detector_runs import camera_run, spad_run

from flimfuse import FlimfuseError
from flimfuse.viewer import analysis
from flimfuse.viewer.layers import Look, draw
from flimfuse.viewer.source import Shown


def test_the_page_offers_what_a_camera_run_has_and_the_caveat(page, viewer, tmp_path):
    from playwright.sync_api import expect

    run, refused = camera_run(tmp_path / "run"), []
    corners = [[-1, -1], [-1, 64], [48, 64], [48, -1]]
    (run / "regions.json").write_text(f'{{"regions": [{{"name": "all", "corners": {corners}}}]}}')
    page.on("response", lambda response: response.ok or refused.append(response.url))
    with viewer(run) as address:
        page.goto(address)
        expect(page.locator("#caveat")).to_contain_text("can invent detail")
        expect(page.locator("#regions td").nth(1)).to_have_text("131.50")
        expect(page.locator("#layers button")).to_have_text(["Intensity", "intensity std", "Camera"])
        expect(page.locator("#decay")).to_be_hidden()
        page.hover("#stage")
        page.click("#layers [value=intensity_std]")
        expect(page.locator("#stage")).to_have_attribute("data-layer", "intensity_std")
    assert not refused


def test_a_run_without_a_camera_shows_its_samples_and_refuses_the_rest(tmp_path):
    shown = Shown(spad_run(tmp_path / "run"))
    assert not shown.describe()["has_camera"]
    assert analysis.detector_load(shown, 0).keys() == {"photons"}
    np.testing.assert_array_equal(analysis.point(shown, 0, 3, 4, 1)["places"], [[1.5, 5.5]])
    assert draw(shown, 0, Look(layer="samples", weighted=False)).pixels.any(axis=2).all()
    for layer in ("camera", "overlay"):
        with pytest.raises(FlimfuseError, match="camera"):
            draw(shown, 0, Look(layer=layer))
