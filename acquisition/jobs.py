"""From a run's stored frames to jobs: read, registered, and ready for the pipeline."""

import threading
from dataclasses import replace

import numpy as np
from cachetools import LRUCache, cached

from flimfuse.acquisition.schedule import Schedule, Task
from flimfuse.core.cube import Cube
from flimfuse.core.errors import FlimfuseError
from flimfuse.core.job import FittedMap, Job, Pair
from flimfuse.core.stream import Reach, anchored, reach
from flimfuse.registration.flow import thumbnail
from flimfuse.registration.homography import no_picture, register
from flimfuse.storage.run.folder import RunFolder
from flimfuse.storage.run.records import Frame, ResultSet, Shot

_PICTURES_KEPT = 12  # frames, since each is wanted again by its successor and by its own reconstruction


class Jobs:
    """For one set of results. Any thread may ask."""

    def __init__(self, run: RunFolder, results: ResultSet) -> None:
        self._run, self._results = run, results
        self._reach = reach(results.recipe) if "spad" in run.info.streams else Reach(0, 0)
        self._anchored = anchored(results.recipe)
        cache: LRUCache[int, list[np.ndarray]] = LRUCache(_PICTURES_KEPT)
        self._pictures = cached(cache, lambda frame: frame.index, condition=threading.Condition())(
            self._registered
        )

    def schedule(self, live: bool = False, look_ahead: bool = True) -> Schedule:
        """An empty schedule of these jobs."""
        chosen = self._reach if look_ahead else self._reach._replace(ahead=0)
        return Schedule(None if self._run.camera_only else chosen, live, self._anchored)

    def alone(self, frame: Frame) -> Job:
        """A job that takes nothing from other frames, as if it were the first key frame."""
        return replace(self._job(frame, measure=True, reconstruct=True), learn=True)

    def of(self, task: Task) -> Job:
        link = task.link
        if task.reconstruct:
            job = self._job(link.frame, measure=False, reconstruct=True)
            anchor = link.anchor.frame.index if link.anchor and task.memory else None
            leads = link.leads and self._anchored
            return replace(job, window=task.window, memory=task.memory, anchor=anchor, learn=leads)
        previous = None
        if any(self._reach) and (before := link.previous):
            previous = self._thumbnail(before.frame)
        job = self._job(link.frame, measure=True, reconstruct=False)
        glance = previous is not None and link.takes_a_glance
        return replace(job, memory=task.memory, learn=link.is_key, previous=previous, glance=glance)

    def _job(self, frame: Frame, measure: bool, reconstruct: bool) -> Job:
        run, recipe = self._run, self._results.recipe
        pairs = [
            Pair(
                picture,
                self._spad(shot) if measure and not frame.camera_only else None,
                shot.shift,
                shot.camera_moved,
            )
            for shot, picture in zip(
                frame.shots, [] if run.camera_only else self._pictures(frame), strict=False
            )
        ]
        exposures = tuple(
            np.stack([run.exposure("camera", index) for index in shot.exposures["camera"]])
            for shot in (frame.shots if reconstruct and recipe.traits.sharpens else ())
        )
        calibrations = run.calibrations(self._results.calibration).of_channel(frame.registration)
        calibrations = replace(
            calibrations,
            camera=calibrations.camera if recipe.traits.sharpens else None,  # large, and already applied
            files=calibrations.files if recipe.files else {},
        )
        return Job(
            pairs, self._results.registrations[frame.registration], calibrations, exposures, frame.index
        )

    def _registered(self, frame: Frame) -> list[np.ndarray]:
        registration = self._results.registrations[frame.registration]
        camera = self._run.calibrations(self._results.calibration).camera
        return [
            register(self._run.camera(shot), registration, camera)
            if "camera" in shot.exposures
            else no_picture(registration)
            for shot in frame.shots
        ]

    def _thumbnail(self, frame: Frame) -> np.ndarray | None:
        """None for a damaged frame, which must not take its successor with it."""
        try:
            return thumbnail(self._pictures(frame)[0], self._results.registrations[frame.registration].factor)
        except FlimfuseError:
            return None

    def _spad(self, shot: Shot) -> Cube | FittedMap:
        if "spad" in shot.exposures:
            return self._run.cube(shot, narrow=True)
        return FittedMap.from_planes(self._run.exposure("samples", shot.exposures["samples"][0]))
