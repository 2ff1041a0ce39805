"""Removing results to free space. Raw data is never removed."""

from pathlib import Path

from flimfuse.core.errors import FlimfuseError
from flimfuse.core.progress import Progress, silent
from flimfuse.runs.manage_listing import size_mb
from flimfuse.storage.disk import remove_tree, writing
from flimfuse.storage.run.integrity import find_damage
from flimfuse.storage.run.reader import Run, open_run
from flimfuse.storage.run.records import Removed, ResultSet
from flimfuse.storage.run.result_sets import unlisted_images
from flimfuse.storage.run.writer import RunWriter


def remove_results(
    path: str | Path, *names: str, earlier: bool = False, progress: Progress = silent
) -> float:
    """Remove the named sets of results and, with ``earlier``, all but the current. Returns the MB freed.

    The rest of the run must verify, so that ``process`` can make them again. The current set keeps its
    recipe for that.
    """
    with RunWriter(path) as writer:
        run, before_mb = open_run(path), size_mb(writer.path)
        known = {results.name: results for results in run.result_sets}
        unknown = [name for name in names if name not in known]
        if unknown or not (names or earlier):
            asked = f"There are no results named {unknown[0]!r}" if unknown else "Name the results to remove"
            raise FlimfuseError(f"{asked}. {path} has: {', '.join(known) or 'none'}.")
        chosen = [
            kept for name, kept in known.items() if name in names or (earlier and kept is not run.results)
        ]
        _refuse_damage(run, chosen, progress)
        with writing(run.path):
            if chosen:  # first, so that no set is ever half there
                writer.commit(*(Removed(set=results.number) for results in chosen))
            for folder in writer.folder.places.removed_folders():  # with any that a crash left
                remove_tree(folder)
            for name in run.array_names(run.results) if run.results and run.results in chosen else ():
                for level in list((run.path / name).glob("[0-9]*")):
                    remove_tree(level)
    return max(0.0, before_mb - size_mb(writer.path))


def _refuse_damage(run: Run, chosen: list[ResultSet], progress: Progress) -> None:
    """Beside damage, a result may be the only good copy of its frame, or may not be the one that is meant."""
    problems = [problem for found in find_damage(run, progress, chosen).values() for problem in found]
    problems += [f"{image} is of newer results than the journal lists." for image in unlisted_images(run)]
    if problems:
        raise FlimfuseError(f"Nothing is removed from a damaged run. {problems[0]}")
