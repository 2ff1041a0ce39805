"""How Windows and macOS differ, played on any system. ``tests/windows`` meets the Windows build itself."""

import errno
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from rigs import recorded

from flimfuse.storage import disk

ROOT = Path(__file__).parents[2]
TICK_S = 1 / 64


def test_exposures_are_not_stamped_by_a_clock_that_is_coarse_on_windows(tmp_path, monkeypatch):
    for fine in (time.monotonic, time.time):
        monkeypatch.setattr(time, fine.__name__, lambda fine=fine: fine() // TICK_S * TICK_S)
    run = recorded(tmp_path, {"frames": 3}, simulation__calibrated=False)
    stamps = [exposure.arrival_s for taken in run.exposures.values() for exposure in taken]
    assert len({round(stamp % TICK_S, 9) for stamp in stamps}) == len(stamps) == 6


def test_a_removal_waits_for_a_reader_but_not_for_ever(tmp_path, monkeypatch):
    def held(*arguments, usual=os.unlink, **options):
        if next(refusals, False):
            raise PermissionError(errno.EACCES, "It is being used by another process")
        usual(*arguments, **options)

    (folder := tmp_path / "results").mkdir()
    (folder / "c.0").touch()
    monkeypatch.setattr(os, "unlink", held)
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(disk, "_HELD_S", 0.05)
        refusals = iter(lambda: True, None)
        disk.remove_tree(folder)
    refusals = iter([True] * 10)
    disk.remove_tree(folder)
    assert not folder.exists()


@pytest.mark.parametrize(
    ("refusal", "calls"), [(0, ["full"]), (errno.ENOTSUP, ["full", "plain"]), (errno.EIO, ["full", "raised"])]
)
def test_macos_flushes_the_drives_cache_where_the_file_system_can(monkeypatch, refusal, calls):
    def fcntl(_, command):
        seen.append(command)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    seen = []
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda _: seen.append("plain"))
    try:
        disk.sync(0)
    except OSError:
        seen.append("raised")
    assert seen == calls


def test_a_name_outside_the_code_page_is_still_printed(tmp_path):
    (tmp_path / "5 µM τ").mkdir()
    command, variables = [sys.executable, "-m", "flimfuse", "runs", "5 µM τ"], {"PYTHONIOENCODING": "cp1252"}
    said = subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, encoding="cp1252")
    assert said == "5 µM \\u03c4 holds no runs.\n"


def test_no_dependency_is_capped_and_each_has_a_tested_version_that_it_admits():
    lines = (ROOT / "tested-versions.txt").read_text("utf-8").splitlines()
    tested = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for needed in map(Requirement, project["dependencies"]):
        assert {bound.operator for bound in needed.specifier} <= {">=", "!="}, needed
        assert tested[needed.name.lower()] in needed.specifier, needed
