"""The loop that gives a stored run's frames their results."""

from contextlib import nullcontext

from flimfuse.acquisition.jobs import Jobs
from flimfuse.acquisition.results import commit_failure, commit_outcome
from flimfuse.acquisition.schedule import Schedule, Task
from flimfuse.core.errors import describe
from flimfuse.core.job import ArrayGroups, Measurement
from flimfuse.core.parallel import as_finished
from flimfuse.core.progress import Progress, silent
from flimfuse.core.threads import without_library_threads
from flimfuse.processing.runtime.executors import ClusterLost, Engine
from flimfuse.runs.workers import process_on_workers, worth_workers
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Failure
from flimfuse.storage.run.writer import RunWriter


def process_frames(
    writer: RunWriter, run: Run, engine: Engine, progress: Progress
) -> tuple[int, list[Failure]]:
    """Try each frame that has no result, and return their number and the failures. Both are committed."""
    unfinished = {frame.index for frame in writer.unfinished()}
    jobs, recipe = Jobs(writer.folder, writer.result_sets[-1]), writer.result_sets[-1].recipe
    wanted, step = len(unfinished), f"Processing with {recipe.label}"
    failures: list[Failure] = []
    progress(step, 0.0)

    def scheduled() -> Schedule:
        schedule = jobs.schedule()
        for frame in run.frames:
            schedule.add(frame, frame.index in unfinished)
        schedule.end()
        return schedule

    if engine.is_local and worth_workers(writer, wanted):
        queue = process_on_workers(writer, jobs, scheduled(), wanted, step, progress)
        failures = queue.failures
        if queue.processed + len(failures) == wanted:
            unfinished = set()
        else:  # the workers died, so the rest is done here
            unfinished = {frame.index for frame in writer.unfinished()} - {each.frame for each in failures}
    schedule, width, done = scheduled(), engine.width(recipe, wanted), wanted - len(unfinished)

    def attempt(task: Task) -> Measurement | ArrayGroups | str:
        """A measurement, a result's memory once it is stored, or the cause of a failure."""
        try:
            result = engine.work(jobs.of(task), recipe, progress if wanted == 1 else silent)
        except ClusterLost:
            raise
        except Exception as error:  # one bad frame must not hold up the rest
            return describe(error)
        if isinstance(result, Measurement):
            return result
        memory = result.passed_on
        if not task.link.settled:  # as an anchor may be that was stored before
            commit_outcome(writer, task, result)
        return memory

    with without_library_threads() if width > 1 else nullcontext():
        for task, result in as_finished(attempt, schedule.take, width, engine.threads):
            if isinstance(result, Measurement):
                schedule.measured(task.link, result)
                continue
            if not task.link.settled:
                failures += [commit_failure(writer, task, result)] if isinstance(result, str) else []
                done += 1
                progress(step, done / wanted)
            schedule.close(task, None if isinstance(result, str) else result)
    return wanted, sorted(failures, key=lambda failure: failure.frame)
