"""Every example in the README and under docs/, run as written on small simulated inputs."""

import re

import numpy as np
import pytest
from cell_trials import read_table
from manual import PAGES, Reader, examples, parse_only

import flimfuse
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
    if page == "cells.md":
        rows = [row for row in read_table(tmp_path / "cells.csv") if row["lifetime_ns"]]
        means = [np.mean([float(r["lifetime_ns"]) for r in rows if int(r["frame"]) == n]) for n in range(40)]
        before, after = np.reshape(means, (2, 10, 2)).mean(axis=1)
        control, treated = after - before
        assert abs(control) < 0.1
        assert treated > 0.2
        assert [event.text for event in flimfuse.open_run("drug.ome.zarr").events] == ["Drug added"]
        assert (tmp_path / "cells-traces.png").exists()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_in_the_running_text_have_the_flags_that_they_show(page):
    for line in re.findall(r"`(flimfuse [a-z][^`]*)`", PAGES[page].read_text("utf-8")):
        parse_only(line, whole=False)
