"""What a result is made from follows from the frame table, whatever the order of events."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flimfuse.acquisition import schedule as scheduling
from flimfuse.acquisition.schedule import Schedule
from flimfuse.core.job import Measurement
from flimfuse.core.stream import Reach
from flimfuse.storage.run.records import Frame


def frames_at(times, steps=None, pauses=None):
    return [
        Frame(index=i, shots=(), time_s=t, step=steps[i] if steps else {}, pauses=pauses[i] if pauses else 0)
        for i, t in enumerate(times)
    ]


def played(frames, reach, seed=None, credit=1, unreadable=(), anchored=False):
    """Each result's window, with the chain of key frames behind each measurement; and the measurements made.

    With a seed, frames arrive, and workers take, finish and die, in a random order.
    """
    rng, schedule = np.random.default_rng(seed), Schedule(reach, seed is not None, anchored)
    coming, out, done, count = list(frames), [], {}, 0
    while len(done) < len(frames):
        event = rng.random()
        if seed is not None and event < 0.002:
            schedule.forget_measurements()
        if coming and (seed is None or event < 0.3):
            schedule.add(coming.pop(0))
            if not coming:
                schedule.end()
        elif len(out) < credit and event < 0.7 and (task := schedule.take()):
            out.append(task)
        elif out:
            task = out.pop(rng.integers(len(out)))
            index = task.link.frame.index
            if seed is not None and event > 0.96:
                schedule.put_back(task)
            elif task.reconstruct or index in unreadable:
                result = {n: made.arrays["keys"].tolist() for n, made in task.window.items()}
                if task.reconstruct and task.memory:
                    result["anchor"] = task.memory["pool"]["frames"].tolist()
                    assert {*result["anchor"]} <= {*task.earlier, *task.window}
                assert task.link.settled == (index in done)  # only an anchor is made again, for its memory
                assert done.setdefault(index, result) == result
                schedule.close(task, {"pool": {"frames": np.array([*task.window])}} if result else None)
            else:
                keys, count = task.memory["fit"]["keys"] if task.memory else np.zeros(0, int), count + 1
                memory = {"fit": {"keys": np.append(keys, index)}} if task.link.is_key else {}
                schedule.measured(task.link, Measurement({"keys": keys, "bulk": np.zeros(10)}, {}, memory))
    assert schedule.take() is None
    assert not schedule._measurements
    return done, count


@given(
    st.integers(0, 999),
    st.sampled_from([Reach(0, 0), Reach(6, 0), Reach(5, 3)]),
    st.integers(1, 6),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from([12, 30, 200]),
)
def test_no_order_of_events_and_no_loss_from_the_caches_changes_a_result(
    seed, reach, credit, places, tiny, fps
):
    rng = np.random.default_rng(seed)
    steps = [{"t": i // places, "p": i % places} for i in range(70)]
    frames = frames_at(np.arange(70) / fps, steps, np.cumsum(rng.random(70) < 0.03).tolist())
    unreadable = set(rng.integers(0, 70, 2).tolist())
    expected, _ = played(frames, reach, unreadable=unreadable, anchored=not reach.ahead)
    with pytest.MonkeyPatch.context() as patch:
        if tiny:
            patch.setattr(scheduling, "_MEASUREMENT_BYTES", 300)
            patch.setattr(scheduling, "_MEMORY_BYTES", 4500)
        assert played(frames, reach, seed, credit, unreadable, not reach.ahead)[0] == expected


def test_stored_frames_are_measured_once_each():
    steps = [{"t": i // 3, "p": i % 3} for i in range(90)]
    assert played(frames_at(np.arange(90) / 30, steps), Reach(8, 8), credit=3)[1] == 90


@pytest.mark.parametrize("axis", ["p", "z", "c", "g"])
def test_a_window_keeps_to_one_position_depth_channel_and_tile(axis):
    done, _ = played(frames_at(range(8), [{"t": i // 2, axis: i % 2} for i in range(8)]), Reach(2, 1))
    assert [list(done[index]) for index in (0, 5, 7)] == [[0, 2], [1, 3, 5, 7], [3, 5, 7]]


@pytest.mark.parametrize(
    ("times", "pauses", "window"),
    [
        ([0, 1, 2, 3, 4], [0, 0, 0, 1, 1], [3, 4]),
        ([0, 1, 2, 30, 31], None, [3, 4]),
        ([0, 1, 2, 5, 6], None, [0, 1, 2, 3, 4]),
    ],
)
def test_a_pause_or_an_outage_ends_a_window_and_a_dropped_frame_does_not(times, pauses, window):
    assert list(played(frames_at(times, pauses=pauses), Reach(9, 9))[0][4]) == window


def test_key_frames_form_a_chain_that_each_frame_joins_a_little_later():
    done, _ = played(frames_at(np.arange(70) / 20 + 1e-6), Reach(0, 0))
    early = list(range(0, 20, 2))
    assert [done[index][index] for index in (0, 3, 4, 20, 43, 44)] == [
        [],
        [0],
        [0, 2],
        early,
        [*early, 20],
        [*early, 20, 40],
    ]


@pytest.mark.parametrize(("fps", "anchors"), [(8, [None] * 9), (30, [None, None, 1, 1, 1, None, 5, 5, 5])])
def test_only_the_frames_of_a_fast_stream_follow_an_anchor(fps, anchors):
    done, _ = played(frames_at(np.arange(9) / fps), Reach(30, 0), anchored=True)
    assert [done[index].get("anchor", [None])[-1] for index in range(9)] == anchors


def overloaded(jobs_per_s, stall_s=0.0, reading_back=0):
    """The ages of a lone worker's results in 30 s at 30 frames a second, and its number of measurements.

    It stalls after 5 s. A frame that is over half a second old costs so many more jobs for ``reading_back``.
    """
    schedule, coming = Schedule(Reach(30, 0), live=True, anchored=True), frames_at(np.arange(900) / 30)
    ages, measured, now = {}, 0, 0.0
    while (now := now + 1 / jobs_per_s + stall_s * (now < 5 <= now + 1 / jobs_per_s)) < 30:
        while coming and coming[0].time_s <= now:
            schedule.add(coming.pop(0))
        if not (task := schedule.take()):
            continue
        if not task.reconstruct:
            measured += 1
            now += reading_back / jobs_per_s * (now - task.link.frame.time_s > 0.5)
            schedule.measured(task.link, Measurement({}))
            continue
        if task.link.frame.index > max(ages, default=-1):
            ages[task.link.frame.index] = now - task.link.frame.time_s
        schedule.close(task, {"pool": {}})
    return [*ages.values()], measured


@pytest.mark.parametrize("stall_s", [0.6, 1, 2, 5])
def test_a_worker_that_could_keep_up_is_fresh_again_after_a_stall(stall_s):
    ages, _ = overloaded(45, stall_s, reading_back=0.6)
    assert max(ages[-200:]) < 0.4


def test_a_worker_far_too_slow_still_gives_results():
    ages, measured = overloaded(6)
    assert len(ages) > measured / 40


def test_a_worker_that_can_measure_every_frame_stays_fresh_and_wastes_nothing():
    ages, measured = overloaded(45)  # two jobs make a result
    assert max(ages) < 0.4
    assert measured <= 900
    assert len(ages) > 0.95 * (45 * 30 - measured)


@pytest.mark.parametrize(("jobs_per_s", "oldest_s"), [(33, 0.8), (25, 2.0), (15, 3.0)])
def test_a_worker_that_cannot_still_shows_several_recent_results_a_second(jobs_per_s, oldest_s):
    ages, _ = overloaded(jobs_per_s)
    assert len(ages) > 30 * jobs_per_s / 6
    assert max(ages) < oldest_s


@pytest.mark.parametrize("anchored", [True, False])
@pytest.mark.parametrize("jobs_per_s", [58, 50, 40])
def test_results_left_to_the_backlog_cost_no_job_twice(jobs_per_s, anchored):
    schedule, coming = Schedule(Reach(30, 0), True, anchored), frames_at(np.arange(450) / 30)
    full_size, jobs, now = Measurement({"bulk": np.zeros(900_000, np.uint8)}), [], 0.0
    while (task := schedule.take()) or coming:
        if task:
            jobs.append((task.link.frame.index, task.reconstruct))
            if task.reconstruct:
                schedule.close(task, {"images": {"bulk": np.zeros(6_000_000, np.uint8)}})
            else:
                schedule.measured(task.link, full_size)
        now += 1 / jobs_per_s
        while coming and coming[0].time_s <= now:
            schedule.add(coming.pop(0))
    results = [index for index, reconstruct in jobs if reconstruct]
    assert results != sorted(results)
    assert sorted(jobs) == [(index, step) for index in range(450) for step in (False, True)]


def test_a_live_schedule_begins_with_the_newest_frame():
    schedule = Schedule(None, live=True)
    for frame in frames_at(range(5)):
        schedule.add(frame)
    assert [schedule.take().link.frame.index for _ in range(5)] == [4, 0, 1, 2, 3]


def test_the_backlog_waits_for_the_result_of_a_leap():
    schedule, results = Schedule(Reach(30, 0), live=True), []
    for frame in frames_at(range(5)):  # each is a key frame, so they are measured one after another
        schedule.add(frame)
    while tasks := list(iter(schedule.take, None)):
        for task in tasks:
            if task.reconstruct:
                results.append(task.link.frame.index)
                schedule.close(task)
            else:
                schedule.measured(task.link, Measurement({}))
    assert results == [4, 0, 1, 2, 3]
