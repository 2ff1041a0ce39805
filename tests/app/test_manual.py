"""Every example in the README and under docs/, run as written on small simulated inputs."""

import re

import pytest
from manual import PAGES, Reader, examples, parse_only

from flimfuse.processing.sri_flimnet import tau_cache
from flimfuse.storage import readers

NOT_RUN = {
    "python bootstrap.py": "It installs the project, and is how these tests are started.",
    "python benchmarks/": "It takes minutes.",
    "dask ": "It names a cluster's host. test_batch.py starts one on loopback.",
    "flimfuse process monday": "The same.",
}
FOLLOWED_ELSEWHERE = {"rig-guide.md": "test_rig_guide.py follows it with a Reader, and goes on with its rig."}


@pytest.mark.parametrize("page", sorted(PAGES.keys() - FOLLOWED_ELSEWHERE.keys()))
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLIMFUSE_CACHE", str(tmp_path.parent / "tau-net"))
    monkeypatch.setattr(tau_cache, "STEPS", 400)
    monkeypatch.setitem(readers.OPENERS, ".sdt", readers.OPENERS[".npz"])
    with Reader(monkeypatch) as reader:
        for example in examples(page):
            if not example.text.startswith(tuple(NOT_RUN)):
                reader.follow(example)
            elif example.text.startswith("flimfuse"):
                parse_only(example.text)
    if page == "tutorial.md":
        assert 0.05 < reader.variables["efficiency"].mean() < 0.8


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_in_the_running_text_have_the_flags_that_they_show(page):
    for line in re.findall(r"`(flimfuse [a-z][^`]*)`", PAGES[page].read_text("utf-8")):
        parse_only(line, whole=False)
