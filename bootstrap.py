"""Set up a virtual environment from the tested versions, and run flimfuse's demo, tests or linters in it.

python bootstrap.py demo [options of `flimfuse demo`]
python bootstrap.py test [options of pytest]
python bootstrap.py lint
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# Only a strict editable install lays the folders out as one package, which mypy needs to see.
DEVELOPMENT = ["-e", f"{ROOT}[dev]", "--config-settings", "editable_mode=strict"]


def environment(name: str, install: list[str]) -> Path:
    """The scripts folder of an environment that is up to date."""
    scripts = ROOT / name / ("Scripts" if os.name == "nt" else "bin")
    if not any(scripts.glob("pip*")):
        venv.create(ROOT / name, with_pip=True)
    print(f"Installing into {ROOT / name}", flush=True)
    run([scripts / "python", "-m", "pip", "install", "-q", "-c", ROOT / "tested-versions.txt", *install])
    return scripts


def run(command: list, folder: Path | None = None) -> None:
    if status := subprocess.call(command, cwd=folder):
        sys.exit(status)


def main(task: str = "", *options: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("flimfuse needs Python 3.11 or later.")
    if task == "demo":
        run([environment(".venv", ["-e", str(ROOT)]) / "flimfuse", "demo", *options])
    elif task == "test":
        os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # they spin when cores are shared
        run([environment(".venv-test", DEVELOPMENT) / "pytest", "-n2", "--dist=loadfile", *options], ROOT)
    elif task == "lint":
        scripts = environment(".venv-test", DEVELOPMENT)
        for tool, *arguments in (
            ["ruff", "check"],
            ["ruff", "format", "--check"],
            ["mypy", "-p", "flimfuse"],
            ["lint-imports"],
        ):
            run([scripts / tool, *arguments], ROOT)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
