"""Processing many runs, or folders of files, without stopping at a bad one."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.core.settings import load_settings
from flimfuse.processing.runtime.executors import ClusterLost, Engine, cluster
from flimfuse.runs import files
from flimfuse.runs.process import process_run
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.reader import Run

Task = Callable[..., Run]
"""Makes one run's results, given the keywords ``engine`` and ``progress``."""


@dataclass(frozen=True)
class Options:
    """Those of ``process_run``."""

    preset: str | None = None
    method: str | None = None
    maps: tuple[str, ...] = ()
    seed: int | None = None
    rig: Path | None = None
    reconstruction: str | None = None
    options: dict[str, str] | None = None


@dataclass(frozen=True)
class Files:
    """Two files pair up where the ``*`` in both patterns stands for the same text, which names their run."""

    intensity: str
    spad: str
    out: Path
    bin_width_ns: float | None = None
    period_ns: float | None = None


def run_tasks(paths: list[Path], options: Options) -> dict[Path, Task]:
    """A task for each run named, and for each run directly inside a folder."""
    runs: dict[Path, Path] = {}
    for path in paths:
        inside = [] if _is_run(path) or not path.is_dir() else sorted(filter(_is_run, path.iterdir()))
        runs |= {run.resolve(): run for run in inside or [path]}
    return {run: partial(process_run, run, **asdict(options)) for run in runs.values()}


def file_tasks(folders: list[Path], wanted: Files, options: Options) -> dict[Path, Task]:
    """A task for each pair of files, by the run that it makes. That of a file with no partner fails."""
    tasks: dict[Path, Task] = {}
    for folder in folders:
        names = _starred(folder, wanted.intensity) | _starred(folder, wanted.spad)
        if not names:
            raise FlimfuseError(f"No file in {folder} is named like {wanted.intensity} or {wanted.spad}.")
        for name in sorted(names):
            if (out := wanted.out / f"{name}.ome.zarr") in tasks:
                raise FlimfuseError(f"Two folders would both make {out}. Give each its own --out.")
            pair = [
                folder.absolute() / pattern.replace("*", name) for pattern in (wanted.intensity, wanted.spad)
            ]
            tasks[out] = partial(_from_files, pair, out, wanted, options)
    return tasks


def process_all(
    tasks: dict[Path, Task], scheduler: str | None = None, progress: Progress = silent
) -> Iterator[tuple[Path, Run | FlimfuseError]]:
    """Each task's run, or why it failed, as it ends. On a cluster, several are under way at once."""
    shares = dict.fromkeys(tasks, 0.0)

    def attempt(name: Path, engine: Engine) -> tuple[Path, Run | FlimfuseError]:
        def report(step: str, done: float) -> None:
            shares[name] = max(shares[name], done) if len(tasks) > 1 else done
            progress(f"{name.name}: {step}" if len(tasks) > 1 else step, sum(shares.values()) / len(tasks))

        try:
            return name, tasks[name](engine=engine, progress=report)
        except ClusterLost:
            raise
        except Exception as error:  # one bad run must not hold up the rest
            return name, error if isinstance(error, FlimfuseError) else FlimfuseError(repr(error))
        finally:
            shares[name] = 1.0

    if scheduler is None:
        yield from (attempt(name, Engine()) for name in tasks)
        return
    with ExitStack() as stack:
        engine = stack.enter_context(cluster(scheduler, progress))
        pool = ThreadPoolExecutor(engine.runs_at_once)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        yield from (
            done.result() for done in as_completed([pool.submit(attempt, name, engine) for name in tasks])
        )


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


def _from_files(
    pair: list[Path], out: Path, wanted: Files, options: Options, engine: Engine, progress: Progress
) -> Run:
    """Make the pair's run. One that an earlier call made from the same files is carried on."""
    sources: dict[str, object] = {"intensity": str(pair[0]), "lifetime_or_cube": str(pair[1])}
    settings = load_settings(options.rig) if options.rig else None
    recipe = files.file_recipe(
        settings, options.preset, method=options.method, maps=options.maps or None, seed=options.seed
    )
    if not out.exists():
        image, spad = files.read_pair(pair[0], pair[1], settings, wanted.period_ns, wanted.bin_width_ns)
        placed, known = files.place_files(image, spad, files.Geometry(), settings)
        files.upsample_files(out, image, spad, placed, known, recipe, sources, progress, engine)
    elif RunFolder(out).info.settings.get("files") != sources:
        raise FlimfuseError(
            f"{out} was made from other files, and is never overwritten. Choose another --out."
        )
    return process_run(
        out,
        recipe.preset,
        method=recipe.method,
        maps=recipe.maps,
        seed=recipe.seed,
        engine=engine,
        progress=progress,
    )
