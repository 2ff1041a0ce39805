"""Carrying the pooled images of a fast stream from one frame, the anchor, to the few that follow it.

Frames a thirtieth of a second apart share nearly all the photons that they pool, so fitting each would give
the same images again. A frame instead moves its anchor's along the specimen's motion. It is fitted like any
other if its picture differs much from the anchor's, or its photons show a change.
"""

import numpy as np

from flimfuse.core.job import ArrayGroups, Job, Outcome
from flimfuse.processing import pooling
from flimfuse.processing.placed_maps import PlacedMaps
from flimfuse.registration.displacement import moved_along

_LEAST_GIVEN, _LEAST_POOLED = 16, 8  # frames; beside fewer, those that follow would add much
_FIGURES = "pooled_frames", "held_out_error", "interpolation_error"


def anchor_of(job: Job, samples: PlacedMaps, quality: dict[str, float]) -> ArrayGroups:
    """What the next frames need of this one besides its images. Nothing if they had better be fitted."""
    enough = len(job.window) >= _LEAST_GIVEN and quality.get("pooled_frames", 1) >= _LEAST_POOLED
    if not (job.learn and enough and samples.window and samples.counts is not None):
        return {}
    figures = np.array([quality[name] for name in _FIGURES])
    own = {"figures": figures, "drift": samples.window.drift, "counts": samples.counts}
    return {"pool": samples.pooled["lifetime"]._asdict(), "own": own}


def carried_from_anchor(job: Job, samples: PlacedMaps) -> tuple[Outcome, np.ndarray] | None:
    """The frame's images, and the coarse image of how many frames they pool. None if it must be fitted."""
    if job.anchor is None or samples.window is None or not np.isfinite(samples.maps["lifetime"][0]).any():
        return None
    own, pool = job.memory["own"], pooling.MapPoints(**job.memory["pool"])
    if (flow := samples.window.way_back(list(job.window).index(job.anchor), own["drift"], pool)) is None:
        return None
    images = {"intensity": samples.guide} | job.memory["images"]  # an error is too smooth to need moving
    moved = moved_along([images[name] for name in samples.maps], flow, job.registration.factor)
    images |= dict(zip(samples.maps, moved, strict=True))
    figures = samples.figures() | dict(zip(_FIGURES, own["figures"].tolist(), strict=True))
    return Outcome(images, figures | {"carried_frames": job.frame - job.anchor}), own["counts"]
