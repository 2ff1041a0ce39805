"""``flimfuse init`` and ``doctor``."""

from pathlib import Path
from typing import Annotated

import typer

from flimfuse.cli import shared
from flimfuse.core.errors import FlimfuseError


def init(
    path: Annotated[Path, typer.Argument(help="The rig file to write.")] = Path("rig.toml"),
    simulated: Annotated[bool, typer.Option("--simulated", help="For the simulated rig.")] = False,
) -> None:
    """Write a commented rig file.

    Example: flimfuse init --simulated
    """
    from flimfuse.rig.template import rig_template

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(rig_template(simulated))
    except FileExistsError:
        raise FlimfuseError(f"{path} already exists, and is never overwritten.") from None
    typer.echo(f"Wrote {path}. {'' if simulated else 'Fill it in. '}Next: flimfuse doctor --config {path}")


def doctor(config: shared.RigFile = Path("rig.toml")) -> None:
    """Check adapters, devices, calibrations, triggering and disk. It opens the shutter for 20 exposures.

    Example: flimfuse doctor --config rig.toml
    """
    from flimfuse.core.settings import load_settings
    from flimfuse.rig.doctor import examine

    shared.unwind_on_signals()
    failed = False
    for finding in examine(load_settings(config)):
        typer.echo(f"{finding.level:<5}{finding.subject:<14}{finding.text}")
        failed |= finding.level == "FAIL"
    raise typer.Exit(int(failed))
