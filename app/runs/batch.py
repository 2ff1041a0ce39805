"""Processing many runs, or folders of files, without stopping at a bad one."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from flimfuse.core.errors import FlimfuseError, describe
from flimfuse.core.options.files import FrameTiming
from flimfuse.core.parallel import as_finished
from flimfuse.core.progress import Progress, silent
from flimfuse.processing.runtime.executors import ClusterLost, Engine, cluster
from flimfuse.runs.pairs import Upsampling
from flimfuse.runs.process import process_run
from flimfuse.runs.summing import sum_run
from flimfuse.storage.run.reader import Run

Task = Callable[..., Run]
"""Makes one run's results, given the keywords ``engine`` and ``progress``."""


def run_tasks(paths: list[Path], **keywords: Any) -> dict[Path, Task]:
    """``process_run`` for each run named, and for each run directly inside a folder."""
    runs: dict[Path, Path] = {}
    for path in paths:
        inside = [] if _is_run(path) or not path.is_dir() else sorted(filter(_is_run, path.iterdir()))
        runs |= {run.resolve(): run for run in inside or [path]}
    return {run: partial(process_run, run, **keywords) for run in runs.values()}


def sum_tasks(paths: list[Path], out: Path, timing: dict[str, Any], **changes: Any) -> dict[Path, Task]:
    """``sum_run`` for the same runs, by the run of the same name that it makes in ``out``."""
    size, runs = FrameTiming.checked(timing, "Options").sum_frames or 1, run_tasks(paths)
    if len({run.name for run in runs}) < len(runs):
        raise FlimfuseError("Two of the runs have the same name. Give each its own --out.")
    return {out / run.name: partial(sum_run, run, out / run.name, size, **changes) for run in runs}


def file_tasks(
    folders: list[Path], patterns: tuple[str | None, str], out: Path, how: Upsampling
) -> dict[Path, Task]:
    """A task for each pair of files, by the run that it makes. That of a file with no partner fails.

    Two files pair up where the ``*`` in both patterns stands for the same text, which names their run.
    """
    tasks: dict[Path, Task] = {}
    for folder in folders:
        names = {name for pattern in filter(None, patterns) for name in _starred(folder, pattern)}
        if not names:
            raise FlimfuseError(f"No file in {folder} is named like {' or '.join(filter(None, patterns))}.")
        for name in sorted(names):
            if (run := out / f"{name}.ome.zarr") in tasks:
                raise FlimfuseError(f"Two folders would both make {run}. Give each its own --out.")
            intensity, spad = (p and str(folder.absolute() / p.replace("*", name)) for p in patterns)
            tasks[run] = partial(how.run, run, intensity, str(spad))
    return tasks


def process_all(
    tasks: dict[Path, Task], scheduler: str | None = None, progress: Progress = silent
) -> Iterator[tuple[Path, Run | FlimfuseError]]:
    """Each task's run, or why it failed, as it ends. On a cluster, several are under way at once."""
    shares = dict.fromkeys(tasks, 0.0)

    def attempt(name: Path) -> Run | FlimfuseError:
        def report(step: str, done: float) -> None:
            shares[name] = max(shares[name], done) if len(tasks) > 1 else done
            progress(f"{name.name}: {step}" if len(tasks) > 1 else step, sum(shares.values()) / len(tasks))

        try:
            return tasks[name](engine=engine, progress=report)
        except ClusterLost:
            raise
        except Exception as error:  # one bad run must not hold up the rest
            return error if isinstance(error, FlimfuseError) else FlimfuseError(describe(error))
        finally:
            shares[name] = 1.0

    with cluster(scheduler, progress) if scheduler else nullcontext(Engine()) as engine:
        names = iter(tasks)
        yield from as_finished(attempt, lambda: next(names, None), engine.runs_at_once)


def _is_run(path: Path) -> bool:
    """Damaged ones too, so that they are reported."""
    return (path / "zarr.json").exists() or (path.suffix == ".zarr" and path.is_dir())


def _starred(folder: Path, pattern: str) -> set[str]:
    if pattern.count("*") != 1:
        raise FlimfuseError(f"The pattern {pattern!r} needs exactly one *. Put it in quotes.")
    if not folder.is_dir():
        raise FlimfuseError(f"{folder} is not a folder.")
    named = re.compile("(.+)".join(map(re.escape, pattern.split("*"))))
    return {
        match[1] for path in folder.iterdir() if (match := named.fullmatch(path.name)) and path.name[0] != "."
    }
