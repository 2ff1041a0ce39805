"""SiSIFUS as a reconstruction."""

from flimfuse.core.job import Job, Outcome
from flimfuse.core.progress import Progress
from flimfuse.core.settings import Recipe
from flimfuse.processing.method import Method, MethodOptions
from flimfuse.processing.pipeline import measure, upsample_samples


def _reconstruct(job: Job, recipe: Recipe, options: MethodOptions, progress: Progress) -> Outcome:
    return upsample_samples(measure(job, recipe, progress), recipe, progress)


METHOD = Method(MethodOptions, _reconstruct)
