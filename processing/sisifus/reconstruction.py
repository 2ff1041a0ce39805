"""SiSIFUS as a reconstruction."""

from flimfuse.core.job import Job, Outcome
from flimfuse.core.options.base import ReconstructionOptions
from flimfuse.core.progress import Progress
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import upsample_job
from flimfuse.processing.reconstruction import Reconstruction


def _reconstruct(job: Job, recipe: Recipe, options: ReconstructionOptions, progress: Progress) -> Outcome:
    return upsample_job(job, recipe, progress)


RECONSTRUCTION = Reconstruction(_reconstruct)
