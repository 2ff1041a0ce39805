import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flimfuse.acquisition.framing import Framer
from flimfuse.storage.run.records import Burst, BurstEnd, Dropped, Ended, Exposure, Frame


def framed(records):
    framer = Framer()
    out = [item for record in records for item in framer.feed(record)]
    return [i for i in out if isinstance(i, Frame)], [i for i in out if isinstance(i, Dropped)]


def exposures(detector, triggers, time_of=lambda n: n / 30):
    """Each one's index is its trigger, so that a wrong pair shows."""
    return [Exposure(detector=detector, index=n, counter=n, time_s=time_of(n)) for n in map(int, triggers)]


def shuffled(rng, *streams):
    """In a random order of arrival that keeps each detector's own."""
    queues = [iter(stream) for stream in streams]
    return [next(queues[i]) for i in rng.permutation(np.repeat(range(len(streams)), list(map(len, streams))))]


@pytest.mark.parametrize("pair_by", ["counter", "trigger-time"])
@pytest.mark.parametrize("drift", [100e-6, -100e-6])
def test_ten_thousand_frames_with_losses_and_drifting_clocks(pair_by, drift):
    rng = np.random.default_rng(0)
    kept = rng.random((2, 10_000)) > 0.01
    kept[:, 0], kept[:, 5000:5003] = (True, False), False
    clocks = (
        lambda n: n / 30 * (1 + drift) + rng.normal(0, 0.002),
        lambda n: n / 30 * (1 - drift) + 0.008 + rng.normal(0, 0.002),
    )
    streams = [
        exposures(name, np.flatnonzero(k), clock)
        for name, k, clock in zip(("camera", "spad"), kept, clocks, strict=True)
    ]
    burst = Burst(number=0, interval_s=1 / 30, pair_by=pair_by)
    frames, dropped = framed([burst, *shuffled(rng, *streams), BurstEnd(triggers=10_000)])
    whole = kept.all(axis=0)
    assert [f.shots[0].exposures for f in frames] == [
        {"camera": (n,), "spad": (n,)} for n in np.flatnonzero(whole)
    ]
    assert [d.trigger + i for d in dropped for i in range(d.count)] == np.flatnonzero(~whole).tolist()
    assert "SPAD array gave no exposure" in dropped[0].cause


def test_free_running_detectors_pair_by_time_even_as_they_slip():
    camera, spad = exposures("camera", range(1000), lambda n: n / 30.3), exposures("spad", range(990))
    frames, dropped = framed([Burst(number=0, interval_s=1 / 30, pair_by="time"), *camera, *spad, BurstEnd()])
    gaps = [camera[f.shots[0].exposures["camera"][0]].time_s - f.time_s for f in frames]
    assert np.abs(gaps).max() < 0.5 / 30
    assert (len(frames), len(dropped)) == (990, 10)


@given(
    st.lists(st.tuples(st.booleans(), st.booleans()), min_size=12, max_size=12),
    st.sampled_from([1, 2, 3]),
    st.integers(0, 99),
)
def test_every_frame_is_accounted_for_in_any_order_of_arrival(kept, summed, seed):
    streams = [
        exposures(name, np.flatnonzero(k))
        for name, k in zip(("camera", "spad"), np.transpose(kept), strict=True)
    ]
    burst, end = Burst(number=0, interval_s=1 / 30, pair_by="counter", sum=summed), BurstEnd(triggers=12)
    frames, dropped = framed([burst, *shuffled(np.random.default_rng(seed), *streams), end])
    assert (frames, dropped) == framed([burst, *streams[0], *streams[1], end])
    assert len(frames) + sum(d.count for d in dropped) == 12 // summed
    assert [n for f in frames for n in f.shots[0].exposures["spad"]] == np.flatnonzero(
        np.all(kept, axis=1)
    ).tolist()
    assert all(len(f.gaps) + len(f.shots[0].exposures["spad"]) == summed for f in frames)


def test_a_missing_second_shot_leaves_a_single_shot_frame():
    def shot(number, *detectors):
        burst = Burst(number=number, interval_s=0.1, pair_by="counter", shot=number % 2, shots=2)
        return [
            burst,
            *(Exposure(detector=name, index=number, counter=0) for name in detectors),
            BurstEnd(triggers=1),
        ]

    both = ("camera", "spad")
    records = [
        *shot(0, *both),
        *shot(1, *both),
        *shot(2, *both),
        *shot(3, "camera"),
        *shot(4),
        *shot(5, "spad"),
    ]
    frames, dropped = framed([*records, *shot(6, *both), Ended()])
    assert [(len(f.shots), len(f.gaps)) for f in frames] == [(2, 0), (1, 1), (1, 0)]
    assert [d.exposures for d in dropped] == [{"camera": (), "spad": (5,)}]
