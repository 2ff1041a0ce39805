"""Processing a run whose frames are the planes of one volume, by a reconstruction that needs them all."""

import numpy as np

from flimfuse.core.errors import describe
from flimfuse.core.job import Outcome
from flimfuse.core.parallel import as_finished
from flimfuse.core.progress import Progress
from flimfuse.processing.reconstruction import reconstruction_of
from flimfuse.storage.formats.volume import Volume
from flimfuse.storage.run.reader import Run
from flimfuse.storage.run.records import Failure, Frame
from flimfuse.storage.run.writer import RunWriter

_PLANES_IN_WRITING = 2


def process_volume(writer: RunWriter, run: Run, progress: Progress) -> tuple[int, list[Failure]]:
    """Commit the results that are lacking, or their failure, and return their number and the failures."""

    def read(frame: Frame) -> np.ndarray:
        return np.stack([run.exposure("camera", index) for index in frame.shots[0].exposures["camera"]])

    def commit(plane: tuple[Frame, Outcome]) -> None:
        writer.commit_result(plane[0].index, plane[1])
        waiting.remove(plane[0].index)

    if not (waiting := {frame.index for frame in writer.unfinished()}):
        return 0, []
    results, tried = writer.result_sets[-1], len(waiting)
    recipe, stream = results.recipe, run.info.streams["camera"]
    shape = len(run), len(run.frames[0].shots[0].exposures["camera"]), *stream.shape
    planes = Volume(shape, np.dtype(stream.dtype), lambda: map(read, run.frames))
    whole = reconstruction_of(recipe).volume
    assert whole
    try:
        outcomes = whole(
            planes, recipe.options, writer.folder.calibrations(results.calibration), recipe.seed, progress
        )
        wanted = (plane for plane in zip(run.frames, outcomes, strict=True) if plane[0].index in waiting)
        for _ in as_finished(commit, lambda: next(wanted, None), _PLANES_IN_WRITING):
            pass
    except Exception as error:
        failures = [
            Failure(set=results.number, frame=index, error=describe(error)) for index in sorted(waiting)
        ]
        writer.commit(*failures)
        return tried, failures
    return tried, []
