import json
import shutil
from contextlib import contextmanager

import pytest
from browsers import chromium
from rigs import child, recorded

import flimfuse
from flimfuse.rig.children import VIEWER_AT


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_page(browser):
    """Opens tabs on a small screen. A script error, or a request that leaves loopback, fails the test."""
    context, problems = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.on("weberror", lambda error: problems.append(error.error.stack))
    context.on(
        "request",
        lambda r: r.url.startswith(("http://127.0.0.1:", "blob:", "data:")) or problems.append(r.url),
    )
    context.on("response", lambda r: r.status < 500 or problems.append(f"{r.status} {r.url}"))
    yield context.new_page
    context.close()
    assert not problems


@pytest.fixture
def page(new_page):
    return new_page()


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


@pytest.fixture(scope="session")
def film(tmp_path_factory):
    """Six frames of cells with a FRET map. It is not to be changed: ``copied`` is."""
    run = recorded(tmp_path_factory.mktemp("runs"), {"frames": 6}, "film", simulation__scene="fret-cells")
    return flimfuse.process_run(run.path, "live", method="global", maps=("fret_efficiency",))


@pytest.fixture
def beside(film, request):
    """A path for this test's own run, in the folder that the viewer shows."""
    path = film.path.with_name(request.node.name[5:40])
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def copied(film, beside):
    return flimfuse.open_run(shutil.copytree(film.path, beside))


@pytest.fixture(scope="session")
def show(viewer, film):
    """Opens a run of the film's folder in a page, as choosing it from the list does."""
    with viewer(film.path) as address:

        def opened(page, path):
            page.add_init_script(f"sessionStorage.run ??= {json.dumps(json.dumps(str(path)))}")
            page.goto(address)

        yield opened
