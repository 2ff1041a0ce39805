"""The project as others install it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_wheel_and_a_git_install_add_the_same_one_package_which_runs_the_demo(tmp_path):
    source, site, pip = tmp_path / "source", tmp_path / "site", (sys.executable, "-m", "pip")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *step, cwd=source)
    run(*pip, "wheel", "--no-deps", "-w", tmp_path, source)
    run(*pip, "install", "--no-deps", "--no-compile", "--target", site, f"git+{source.as_uri()}")

    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    packaged = {name for name in names if ".dist-info/" not in name}
    assert {name.split("/")[0] for name in packaged} == {"flimfuse"}
    assert packaged == {p.relative_to(site).as_posix() for p in site.glob("flimfuse/**/*") if p.is_file()}
    layers = "app core registration storage drivers simulators processing acquisition".split()  # noqa: SIM905
    assert len(packaged) == sum(p.is_file() for layer in layers for p in (source / layer).rglob("*"))

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(
        sys.executable, "-c", "import flimfuse.core; print(flimfuse.core.__file__)", **elsewhere
    )
    assert "2 stored, 0 dropped, 2 processed" in run(
        sys.executable, "-m", "flimfuse", "demo", "--frames", 2, **elsewhere
    )
