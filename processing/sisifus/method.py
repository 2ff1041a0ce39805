"""SiSIFUS as a reconstruction."""

from flimfuse.core.job import Job, Outcome
from flimfuse.core.options.base import ReconstructionOptions
from flimfuse.core.progress import Progress
from flimfuse.core.settings import Recipe
from flimfuse.processing.method import Method
from flimfuse.processing.pipeline import measure, upsample_samples


def _reconstruct(job: Job, recipe: Recipe, options: ReconstructionOptions, progress: Progress) -> Outcome:
    return upsample_samples(measure(job, recipe, progress), recipe, progress)


METHOD = Method(ReconstructionOptions, _reconstruct)
