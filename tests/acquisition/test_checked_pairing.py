"""Every way in which real detectors keep time, under every trigger source and kind of driver."""

from itertools import product

import pytest
from trigger_world import World

from flimfuse.acquisition.checked_pairing import BLINKED, DEAF, DRIFTED, UNSETTLED
from flimfuse.acquisition.framing import Framer
from flimfuse.acquisition.slips import SLIPPED

SOURCES, FILES_S, RATES = ("spad", "camera", "external"), (None, 0.01, 0.13, 1.02), (2, 10, 30)
ORDINARY = {
    "counter from 0": {"counter_start": 0},
    "no counter": {"counter_start": None},
    "slow readout": {"readout_s": 0.023, "overlap": True},
    "jitter": {"jitter_s": 0.004},
    "rate 1.5% off": {"rate_error": 0.015},
}
FAULTY = {
    "camera one trigger late": {"camera_late_s": 0.02},
    "camera late": {"camera_late_s": 0.35},
    "SPAD array one trigger late": {"spad_late_s": 0.02},
    "SPAD array late": {"spad_late_s": 0.5},
    "missed triggers": {"missed_share": 0.1},
    "stalls": {"stall_s": 0.25, "jitter_s": 0.003},
}


def sweep(sources=SOURCES, files_s=FILES_S, triggers=40, **mode):
    for seed, (source, files, fps) in enumerate(product(sources, files_s, RATES)):
        world = World(source, fps, triggers, files_s=files, seed=seed, **mode).play()
        assert not world.wrong, world
        assert len(world.pairs) + sum(drop.count for drop in world.dropped) == triggers, world
        yield world


def blinked(world):
    return {drop.trigger for drop in world.dropped if drop.cause == BLINKED}


def causes(world):
    return {drop.cause for drop in world.dropped}


@pytest.mark.parametrize("mode", ORDINARY)
@pytest.mark.parametrize("triggers", [1, 3, 40])
def test_an_ordinary_rig_with_measured_latencies_loses_nothing(mode, triggers):
    if mode == "jitter" and triggers < 40:  # one stamp that is late by more than was measured proves nothing
        worlds = sweep(sources=["camera"], triggers=triggers, measured=True, **ORDINARY[mode])
    else:
        worlds = sweep(triggers=triggers, measured=True, **ORDINARY[mode])
    assert all(not world.dropped for world in worlds)


@pytest.mark.parametrize("mode", ORDINARY)
def test_before_that_it_loses_only_the_frames_of_a_blink(mode):
    for world in sweep(triggers=80, **ORDINARY[mode]):
        assert causes(world) <= {BLINKED}, world
        assert len(world.pairs) >= 80 - 15
        assert not (world.dropped and world.files_s is None and world.source != "external"), world


@pytest.mark.parametrize("mode", FAULTY)
@pytest.mark.parametrize("measured", [False, True])
def test_late_starts_missed_triggers_and_stalls_never_give_a_wrong_pair(mode, measured):
    for world in sweep(triggers=80, measured=measured, **FAULTY[mode]):
        only_counted = world.source == "camera" and world.files_s and not measured  # too short to blink
        assert len(world.pairs) >= 45 or (only_counted and causes(world) == {UNSETTLED}), world


@pytest.mark.parametrize("mode", FAULTY)
def test_nor_do_they_with_no_shutter_to_blink(mode):
    """Files that are late by just the triggers that the camera missed look like a late start of EzTime."""
    assert list(sweep(files_s=(None, 0.01, 1.02), shutter=False, **FAULTY[mode]))


@pytest.mark.parametrize("measured", [False, True])
def test_a_camera_with_no_time_to_read_out_keeps_every_second_pair(measured):
    for source, files_s in product(("spad", "external"), (None, 0.01)):
        world = World(source, exposure_s=0.1, files_s=files_s, measured=measured).play()
        assert world.pairs == [(n, n) for n in range(0, 60, 2) if n not in blinked(world)]
        assert causes(world) == ({DEAF, BLINKED} if files_s and not measured else {DEAF})
        assert len(blinked(world)) <= 4


@pytest.mark.parametrize(("readout_s", "triggers"), [(0.0, 10), (0.02, 10), (0.01, 40), (0.025, 40)])
def test_a_camera_that_ignores_its_trigger_gives_no_pair(readout_s, triggers):
    for world in sweep(("spad", "external"), triggers=triggers, free_running=True, readout_s=readout_s):
        assert any("camera takes" in cause for cause in causes(world)), world


def test_one_that_runs_at_nearly_the_right_rate_is_caught_as_it_drifts():
    world = World(exposure_s=0.089, free_running=True, triggers=200).play()
    assert len(world.pairs) < 50, "it is then half an interval out"
    assert DRIFTED in causes(world)


def test_what_cannot_be_shown_keeps_both_exposures_and_says_why():
    world = World(spad_late_s=0.5, files_s=1.02, shutter=False).play()
    assert causes(world) == {UNSETTLED}
    assert [drop.exposures for drop in world.dropped] == [{"camera": (n,), "spad": (n,)} for n in range(60)]


def test_ten_thousand_frames_with_missed_triggers_and_a_drifting_clock():
    world = World(
        "external", 30, 10_000, missed_share=0.01, rate_error=2e-4, jitter_s=0.0005, own_clock=True
    ).play()
    assert not world.wrong
    assert len(world.pairs) > 9750


def test_the_journal_alone_gives_the_same_frames():
    world, framer = World(spad_late_s=0.5, files_s=0.13).play(), Framer()
    assert BLINKED in causes(world)
    assert [item for record in world.journal for item in framer.feed(record)] == world.made


@pytest.mark.parametrize("shutter", [False, True])
def test_with_no_wire_files_are_paired_only_once_eztimes_start_is_known(shutter):
    for late_s, files_s in product((0.0, 0.5), (0.01, 0.33)):
        world = World("software", spad_late_s=late_s, files_s=files_s, shutter=shutter).play()
        assert not world.wrong, world
        assert len(world.pairs) >= 45 if shutter or (late_s, files_s) == (0.0, 0.01) else not world.pairs


@pytest.mark.parametrize("source", ["spad", "external", "software"])
@pytest.mark.parametrize("early_s", [0.1, 0.3, 0.4, 0.5])
def test_eztime_started_just_before_the_run_is_shown_by_a_blink(source, early_s):
    world = World(source, triggers=120, files_s=0.42, early_s=early_s).play()
    assert not world.wrong
    assert len(world.pairs) >= 100


@pytest.mark.parametrize(("shutter", "triggers"), [(False, 40), (True, 4)])
def test_with_no_blink_slow_files_are_paired_only_if_eztime_stopped_at_the_planned_count(shutter, triggers):
    for early_s, spent in product((0.0, 0.2), (False, True)):
        world = World(triggers=triggers, files_s=1.02, early_s=early_s, spent=spent, shutter=shutter).play()
        assert world.pairs == [(n, n) for n in range(triggers) if spent and not early_s], world


def test_with_a_shutter_no_early_start_of_eztime_gives_a_wrong_pair_however_short_the_burst():
    for source, triggers, early_s in product(("spad", "external"), (1, 4, 10, 14), (0.1, 0.2, 0.3, 0.4, 0.5)):
        assert not World(source, triggers=triggers, files_s=0.42, early_s=early_s).play().wrong


@pytest.mark.parametrize("slip", [1, 3, 9, 40, 117])
@pytest.mark.parametrize("measured", [False, True])
def test_eztime_missing_a_trigger_without_skipping_a_number_gives_no_wrong_pair(slip, measured):
    for world in sweep(("camera", "external"), (0.01, 0.13, 1.02), 120, slip=slip, measured=measured):
        if measured:
            assert len(world.pairs) >= 110, world
        elif slip == 40 and world.fps < 30 and world.source == "external":
            assert len(world.pairs) >= 25, world
            assert SLIPPED in causes(world), world


def test_a_frame_that_is_held_up_until_a_missed_trigger_is_paired_only_by_the_cameras_clock():
    for own_clock in (False, True):
        for world in sweep(("spad", "external"), measured=True, held=20, own_clock=own_clock):
            assert {*range(40)} - {camera for camera, _ in world.pairs} == ({21} if own_clock else {20, 21})
