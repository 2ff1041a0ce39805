"""Runs from one detector alone, in a real browser."""

import pytest
from one_detector_runs import camera_run, spad_run

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.mark.parametrize(
    ("make", "layers", "mean"),
    [
        (camera_run, ["intensity", "intensity_std", "camera"], "131."),
        (spad_run, ["lifetime", "wipe", "lifetime_std", "intensity", "spad"], "2.0"),
    ],
)
def test_the_page_offers_what_is_there_and_the_caveat(page, viewer, tmp_path, make, layers, mean):
    run, refused = make(tmp_path / "run"), []
    corners = [[-1, -1], [-1, 64], [48, 64], [48, -1]]
    (run / "regions.json").write_text(f'{{"regions": [{{"name": "all", "corners": {corners}}}]}}')
    page.on("response", lambda response: response.ok or refused.append(response.url))
    with viewer(run) as address:
        page.goto(address)
        expect(page.locator("#caveat")).to_contain_text("can invent detail")
        expect(page.locator("#regions td").nth(1)).to_contain_text(mean)
        assert [tab.get_attribute("value") for tab in page.locator("#layers button").all()] == layers
        assert page.locator("#decay").is_visible() == (make is spad_run)
        for layer in layers:
            page.click(f"#layers [value={layer}]")
            page.hover("#stage")
            expect(page.locator("#stage")).to_have_attribute("data-layer", layer.replace("wipe", "lifetime"))
    assert not refused
