"""The manual's examples, found in its pages, and a reader who follows them."""

import functools
import json
import re
import shlex
import shutil
import tomllib
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import typer
import yaml
from manual_inputs import FILES, VARIABLES
from rigs import SIMULATED, child, daemon_process, rig_file, worker_process
from typer.testing import CliRunner

import flimfuse
from flimfuse.acquisition.sequences import read_sequence
from flimfuse.cli import app, shared
from flimfuse.core.settings import RigSettings
from flimfuse.processing.analysis.regions import read_regions
from flimfuse.processing.pipeline import check_recipe
from flimfuse.rig.children import VIEWER_AT
from flimfuse.storage.formats.text_files import read_point_pairs

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
QUICKER = {
    "demo": "--frames 2 --no-viewer",
    "sharpen": "--library-size 20000",
    "train-sri-net": "--steps 1 --batch 1",
}
"""Added to these commands, to keep them to seconds."""


class Example(NamedTuple):
    """A block, or one line of a shell block."""

    language: str
    text: str


def examples(page):
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.S | re.M):
        if language in ("", "sh") and re.match(r"(flimfuse|python|dask|pip) ", text):
            yield from (Example("sh", line) for line in text.replace("\\\n", "").splitlines())
        else:
            yield Example(language, text)


def parse_only(line, whole=True):
    """Check a command against the real command line without running it. Unless ``whole``, only its names."""
    words = shlex.split(line, comments=True)[1:]
    if whole:
        command = typer.main.get_command(app).commands[words[0]]
        command.make_context(words[0], words[1:])
        return
    name = words[:2] if words[0] == "calibrate" and words[1:] and words[1].isalpha() else words[:1]
    usage = CliRunner().invoke(app, [*name, "--help"])
    assert usage.exit_code == 0, line
    assert {word for word in words if word.startswith("--")} <= set(re.findall(r"--[\w-]+", usage.output)), (
        line
    )


class _Variables(dict):
    def __missing__(self, name):
        return self.setdefault(name, VARIABLES[name]())


class Reader(ExitStack):
    """Works in the current folder. A file or variable that an example takes for granted is made for it."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.variables, self.said, self._patch = _Variables(flimfuse=flimfuse), {}, monkeypatch
        self._sequence = None
        monkeypatch.setattr(shared, "unwind_on_signals", lambda: None)  # the signals are pytest's

    def follow(self, example):
        getattr(self, f"_{example.language or 'text'}")(example.text)

    def _sh(self, line):
        program, command, *arguments = shlex.split(line, comments=True)
        assert program == "flimfuse"
        if "--out" in arguments:  # a page may use one name in several examples
            out = Path(arguments[arguments.index("--out") + 1])
            shutil.rmtree(out, ignore_errors=True)
            out.with_name(out.name.partition(".")[0] + ".png").unlink(missing_ok=True)
        if "--sequence" in arguments:
            Path(arguments[arguments.index("--sequence") + 1]).write_text(self._sequence)
        self._provide(
            word for before, word in zip(["", *arguments], arguments, strict=False) if before != "--out"
        )
        if command in ("daemon", "worker", "view"):
            parse_only(line)
            self._view(arguments) if command == "view" else self._service()
            return
        if command in (
            "acquire",
            "status",
            "mark",
            "pause",
            "resume",
            "stop",
            "stage",
            "channel",
            "positions",
        ):
            self._service()
        quicker = "" if "--treat" in arguments else QUICKER.get(command, "")  # a treatment takes its time
        done = CliRunner().invoke(app, [command, *arguments, *quicker.split()], catch_exceptions=False)
        assert done.exit_code == 0 or command == "doctor", done.output  # it reports what is still to do
        self.said[command] = done.output
        if command == "init":  # tests take a free port, and have little disk
            text = Path("rig.toml").read_text("utf-8").replace(":5590", ":*")
            Path("rig.toml").write_text(text.replace("reserve_gb = 2.0", "reserve_gb = 0.1"), "utf-8")

    def _python(self, code):
        self._provide(re.findall(r'"([^"\n]+)"', code))
        for name in re.findall(r'\.save\("([^"]+)"\)', code):
            Path(name).unlink(missing_ok=True)
        if "Client(" in code:
            self._service()
        exec(code, self.variables)

    def _toml(self, text):
        """A part of a rig file is checked as part of a simulated rig's."""
        values = tomllib.loads(text)
        if "project" in values:
            plugin = tomllib.loads((ROOT / "tests/support/plugin/pyproject.toml").read_text("utf-8"))
            assert values["project"]["entry-points"] == plugin["project"]["entry-points"]
            return
        rig = tomllib.loads("".join(f"{name} = {json.dumps(value)}\n" for name, value in SIMULATED.items()))
        settings = RigSettings.checked(rig | values, "The example")
        check_recipe(settings.processing)

    def _yaml(self, text):
        self._sequence = text
        read_sequence(yaml.safe_load(text))

    def _json(self, text):
        json.loads(text)
        if '"regions"' in text:
            Path("regions.json").write_text(text)
            assert read_regions(Path("regions.json"))

    def _text(self, text):
        """Only a point list can be run. Anything else is a diagram or a program's output."""
        if text.startswith("camera_x"):
            Path("points.csv").write_text(text)
            assert len(read_point_pairs(Path("points.csv"))[0]) >= 4

    def _provide(self, words):
        for name in (word.partition(":")[0] for word in words):
            if name in FILES and not Path(name).exists():
                FILES[name](name)

    def _service(self):
        """The one daemon and worker, on a free port that stands in for the default."""
        if hasattr(self, "client"):
            return
        config = Path("rig.toml").absolute()
        if not config.exists():
            rig_file(config.parent, acquisition__fps=50, simulation__pool=2)
        self.client, _ = self.enter_context(daemon_process(config))
        self.enter_context(worker_process(self.client, config.parent))
        self._patch.setenv("FLIMFUSE_CONNECT", self.client.address)
        self._patch.setattr(
            flimfuse, "Client", functools.partial(type(self.client), self.client.address), False
        )

    def _view(self, arguments):
        with child(Path("viewer.log"), "view", *arguments, "--no-browser") as viewer:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(viewer.wait_for(VIEWER_AT)) as page:
                assert b"<title>flimfuse</title>" in page.read()
