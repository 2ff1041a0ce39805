import re
import shlex
import urllib.request
from pathlib import Path

from rigs import flimfuse_command

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_written(viewer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    text, names = TUTORIAL.read_text(encoding="utf-8"), {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines():
        _, command, *arguments = shlex.split(line)
        if command == "view":
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with viewer(*arguments) as address, direct.open(address) as page:
                assert b"<title>flimfuse</title>" in page.read()
        else:
            flimfuse_command(command, *arguments)
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], names)
    assert 0.05 < names["efficiency"].mean() < 0.8
    assert {"figure.png", "cells.ome.tif", "regions.csv", "report.html"} <= {
        path.name for path in tmp_path.iterdir()
    }
