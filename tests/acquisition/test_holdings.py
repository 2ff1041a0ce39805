"""What a worker keeps between jobs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flimfuse.core.cube import Cube
from flimfuse.core.holdings import Holdings
from flimfuse.core.job import Calibrations, Job, Measurement, Pair
from flimfuse.core.job_wire import pack_job, unpack_job
from flimfuse.core.wire import decode, encode
from flimfuse.registration.homography import aligned

GRID = aligned((2, 2), "square", (2, 2))
CUBE = Cube(np.ones((2, 2, 8), np.uint8), 1.0, 8.0)


def sent(jobs):
    """Check that each (frame, whether to reconstruct it) arrives whole, and give the names sent for it."""
    holdings, held = Holdings(), {}
    for frame, reconstruct in jobs:
        numbers = range(max(frame - 30, 0), frame + 1) if reconstruct else ()
        window = {n: Measurement({"value": np.array([n])}) for n in numbers}
        pair = Pair(np.full((2, 2), frame, np.float32), None if reconstruct else CUBE)
        packed = pack_job(0, Job([pair], GRID, Calibrations(), frame=frame, window=window))
        work, arrays, holdings = packed.sent_to(holdings)
        job = unpack_job(*decode([*map(bytes, encode(work, arrays))]), Calibrations(), held)
        assert [made.arrays["value"].item() for made in job.window.values()] == [*numbers]
        assert (job.pairs[0].intensity == frame).all()
        assert len(held) <= 128 + 32
        yield [*arrays]


@given(st.lists(st.tuples(st.integers(0, 400), st.booleans()), max_size=20))
def test_jobs_arrive_whole_in_any_order(jobs):
    assert len([*sent(jobs)]) == len(jobs)


def test_nothing_is_sent_twice_while_new_frames_and_a_backlog_take_turns():
    jobs = [(start + n, step) for n in range(150) for start in (0, 1000) for step in (False, True)]
    names = [name for message in sent(jobs) for name in message if name.startswith("held/")]
    assert len(names) == len(set(names)) == 2 * 300 + 30
