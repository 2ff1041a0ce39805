import shutil
from contextlib import contextmanager

import pytest
from rigs import child

from flimfuse.rig.children import VIEWER_AT

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.skip("needs Chromium on PATH")
    sync_api.expect.set_options(timeout=40_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=FLAGS)


@pytest.fixture
def page(browser):
    """A laptop's window. A script error, or a request that leaves loopback, fails the test."""
    context = browser.new_context(viewport={"width": 1366, "height": 700})
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on(
        "request",
        lambda r: r.url.startswith(("http://127.0.0.1:", "blob:", "data:")) or problems.append(r.url),
    )
    page.on("response", lambda r: r.status < 500 or problems.append(f"{r.status} {r.url}"))
    yield page
    context.close()
    assert not problems


@pytest.fixture(scope="session")
def viewer(tmp_path_factory):
    """Runs `flimfuse view` as a process, and gives its address."""

    @contextmanager
    def start(*arguments):
        log = tmp_path_factory.mktemp("viewer") / "viewer.log"
        with child(log, "view", *arguments, "--no-browser") as process:
            yield process.wait_for(VIEWER_AT)
        assert "Traceback" not in log.read_text(encoding="utf-8")

    return start
