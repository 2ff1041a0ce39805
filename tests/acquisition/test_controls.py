"""The microscope by hand, and channels and autofocus in plans, on one daemon."""

import time

import numpy as np
import pytest
import useq
import yaml
from rigs import flimfuse_command, latest, rig_settings, serving, take, until

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.acquisition.controls import marked_positions
from flimfuse.rig.wiring import open_rig


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = rig_settings(tmp_path_factory.mktemp("rig"), channels__mCherry__exposure_ms=20)
    with open_rig(settings) as rig, serving(rig) as client:
        yield rig, client


def test_each_channel_has_its_exposure_and_depth_and_the_rig_returns_to_its_own(service):
    client = service[1]
    client.move(0, 0, 1)
    run = take(client, channels=[useq.Channel(config="GFP", exposure=125, z_offset=0.5), "mCherry"])
    assert [(frame.channel, frame.cube.exposure_ms, frame.record.stage_um[2]) for frame in run] == [
        ("GFP", 125, 1.5),
        ("mCherry", 20, 1),
    ]
    assert client.controls().channel == "GFP"


def test_a_camera_only_channel_stores_one_picture_and_no_cube(service):
    run = take(service[1], channels=["mCherry", "GFP"], camera_only=["mCherry"], double_scan=True)
    assert [len(frame.record.shots) for frame in run] == [1, 2]
    assert [len(run.exposures[name]) for name in ("camera", "spad")] == [3, 2]
    assert not run.dropped
    with pytest.raises(FlimfuseError, match="camera-only"):
        _ = run[0].cube


def test_a_channel_is_switched_under_a_preview_but_not_under_a_run(service):
    client = service[1]
    started = client.acquire(preview=True)
    until(lambda: latest(client).stored)
    assert flimfuse_command("channel", "mCherry", "--connect", client.address).stdout == "  GFP\n* mCherry\n"
    assert latest(client).path != started.path
    until(lambda: latest(client).stored)
    shown = flimfuse.open_run(latest(client).path)
    assert (shown[0].channel, shown.info.circumstances.channel_at(0).name) == (None, "mCherry")
    assert shown[0].record.shots[0].exposure_ms == 20
    client.wait(client.stop().runs[-1])
    started = client.acquire(process=False)
    with pytest.raises(FlimfuseError, match="Stop it before switching"):
        client.set_channel("GFP")
    client.stop()
    client.wait(started)
    with pytest.raises(FlimfuseError, match="no channel 'RFP'"):
        client.set_channel("RFP")
    assert client.set_channel("Channel/GFP").channel == "GFP"


def test_marked_positions_are_kept_replaced_forgotten_and_visited(service):
    rig, client = service
    for name, place in (("a: b", (1, 2, 0)), (None, (3, 4, 1)), ("gone", (9, 9, 0)), ("a: b", (5, 6, -1))):
        client.move(*place)
        client.mark_position(name)
    listed = flimfuse_command("positions", "--forget", "gone", "--go", "P2", "--connect", client.address)
    assert yaml.safe_load(listed.stdout)["stage_positions"] == [
        {"name": "a: b", "x": 5, "y": 6, "z": -1},
        {"name": "P2", "x": 3, "y": 4, "z": 1},
    ]
    assert (client.controls().x, client.controls().positions) == (3, marked_positions(rig))
    run = take(client, marked=True)
    assert [(frame.position, frame.record.stage_um) for frame in run] == [
        ("a: b", (5, 6, -1)),
        ("P2", (3, 4, 1)),
    ]
    with pytest.raises(FlimfuseError, match="No position is marked as 'gone'"):
        client.forget_position("gone")
    assert client.forget_position().positions == ()


@pytest.mark.parametrize(("method", "too_far_um"), [("hardware", 30), ("software", 9)])
def test_a_stack_centres_on_the_focus_and_a_lost_focus_is_noted(service, method, too_far_um):
    places = [{"z": 2.4}, {"z": 2.4 + too_far_um, "name": "bubble"}]
    sequence = {"stage_positions": places, "z_plan": {"range": 2, "step": 2}}
    run = take(service[1], sequence=sequence, autofocus=method)
    depths_um = [frame.record.stage_um[2] for frame in run]
    np.testing.assert_allclose(depths_um, [-1, 1, too_far_um - 1, too_far_um + 1], atol=0.2)
    ((what, text),) = ((event.what, event.text) for event in run.events)
    assert what == "focus-lost"
    assert "failed at bubble" in text
    assert len(run.exposures["camera"]) == len(run.exposures["spad"]) == 4


def test_a_pause_keeps_a_search_for_the_focus_in_the_dark(service, monkeypatch):
    (rig, client), lit_while_paused = service, []
    client.move(0, 0, 1)
    simulated, frame = rig.spad.rig, rig.spad.rig.frame

    def pausing(*arguments):
        lit_while_paused.append(latest(client).state == "paused")
        if len(lit_while_paused) == 2:
            client.pause()
        return frame(*arguments)

    monkeypatch.setattr(simulated, "frame", pausing)
    started = client.acquire(1, autofocus="software", process=False)
    until(lambda: latest(client).state == "paused" and not simulated.lit)
    time.sleep(0.3)
    client.resume()
    run = flimfuse.open_run(client.wait(started).path)
    assert not any(lit_while_paused)
    assert run[0].record.stage_um[2] == pytest.approx(0, abs=0.2)
