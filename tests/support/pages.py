"""Using the viewer's page as a person does."""

import csv
import re
import socket
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from rigs import child, until

from flimfuse.rig.children import RIG_OPEN, VIEWER_AT

expect = pytest.importorskip("playwright.sync_api").expect


def spot(page, selector, across, down):
    page.locator(selector).wait_for()
    box = page.locator(selector).bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, selector, start, end):
    page.mouse.move(*spot(page, selector, *start))
    page.mouse.down()
    page.mouse.move(*spot(page, selector, *end), steps=3)
    page.mouse.up()


def pixel(page, selector, shape, place):
    """Where the middle of the pixel (y, x) is on the screen."""
    return spot(page, selector, *(np.add(place, 0.5) / shape)[::-1])


def draw_box(page, start=(0.25, 0.25), end=(0.5, 0.75)):
    page.click("#tools >> text=Box")
    drag(page, "#image", start, end)


def type_in(page, selector, text):
    page.fill(selector, str(text))
    page.press(selector, "Enter")


def shows(page, frame=None, layer=None):
    for name, value in (("frame", frame), ("layer", layer)):
        if value is not None:
            expect(page.locator("#stage")).to_have_attribute(f"data-{name}", str(value))


def shows_another_frame(page):
    before = page.get_attribute("#stage", "data-frame")
    expect(page.locator("#stage")).to_have_attribute("data-frame", re.compile(rf"^(?!{before}$)\d+$"))


def cell(page, row, column):
    """Of the regions' table."""
    return page.locator("#regions tr").nth(row).locator("td").nth(column)


def figure(page, name):
    """Of the header."""
    return page.locator("#health div", has=page.get_by_text(name, exact=True)).locator("dd")


def number_in(element):
    """The first that it shows. It has none while the page asks anew, as it does of a restarted viewer."""
    return float(until(lambda: re.match(r"[\d.]+", element.inner_text()), 30)[0])


def with_error(value, error):
    digits = 3 if error < 0.02 else 2
    return f"{value:.{digits}f} ± {error:.{digits}f}"


def downloaded(page, ending):
    with page.expect_download(timeout=120_000) as download:
        page.select_option("#export", ending)
    return download.value.path()


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def free_address():
    """For a daemon, whose viewer takes the next port."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, suppress(OSError, OverflowError):
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return f"tcp://127.0.0.1:{port}"


@contextmanager
def daemon_with_viewer(config):
    """As a user starts it. Gives the page's address, and the daemon's process."""
    with child(config.with_name("daemon.log"), "daemon", "--config", config) as daemon:
        address = daemon.wait_for(VIEWER_AT)
        daemon.wait_for(RIG_OPEN)
        yield address, daemon.process
