"""Committing what became of a task, for the daemon and for ``process`` alike."""

from flimfuse.acquisition.schedule import Task
from flimfuse.core.job import Outcome
from flimfuse.storage.run.records import Failure
from flimfuse.storage.run.writer import RunWriter


def commit_outcome(writer: RunWriter, task: Task, outcome: Outcome) -> None:
    """Store a result, and name the frames that it was given."""
    index, key = task.link.frame.index, task.link.usable_key
    writer.commit_result(
        index,
        outcome,
        key.frame.index if key and task.window else None,
        tuple(number for number in (*task.earlier, *task.window) if number != index),
    )


def commit_failure(writer: RunWriter, task: Task, problem: str) -> Failure:
    failure = Failure(set=writer.result_sets[-1].number, frame=task.link.frame.index, error=problem)
    writer.commit(failure)
    return failure
