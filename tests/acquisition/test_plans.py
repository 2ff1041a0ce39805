import time
from pathlib import Path

import numpy as np
import pytest
import useq
import yaml
from position_lists import write_version_2
from rigs import demo_camera, flimfuse_command, latest, recorded, rig_settings, serving, take, until

import flimfuse
from flimfuse import FlimfuseError
from flimfuse.acquisition.steps import plan_steps, with_field_size
from flimfuse.core.plan import Plan
from flimfuse.rig.wiring import open_rig
from flimfuse.simulators.rig import SimulatedRig

GRID = {"rows": 2, "columns": 2}
WRONG_SEQUENCES = [
    ({"time_plna": {}}, "time_plna .*is it time_plan"),
    ({"stage_positions": [{"x": 1}, {"X": 5}]}, r"stage_positions\[1\].X .*is it x"),
    ({"stage_positions": [[1, 2, 3, 4]]}, "more numbers"),
    ({"stage_positions": [{"x": 1, "properties": [["Camera", "Gain", 2]]}]}, "properties"),
    ({"grid_plan": GRID | {"overlap_percent": 10}}, "grid_plan.overlap_percent"),
    ({"grid_plan": {"rows": 2}}, "grid_plan.rows would be ignored"),
    ({"grid_plan": {"rows": 0, "columns": 2}}, "grid_plan.rows"),
    ({"grid_plan": GRID | {"overlap": 100}}, "grid_plan.overlap"),
    ({"grid_plan": GRID | {"fov_width": -3}}, "grid_plan.fov_width"),
    ({"grid_plan": {"width": 1e7, "height": 1e7}}, "grid_plan has .* the limit"),
    ({"time_plan": [{"interval": 1, "loops": 2}, {"interval": 1, "loop": 2}]}, r"time_plan\[1\].loop"),
    ({"time_plan": {"interval": 1, "loops": 2, "duration": 9}}, "would be ignored"),
    ({"time_plan": {"interval": 0, "duration": 5}}, "time_plan.interval"),
    ({"time_plan": {"interval": 1, "duration": -2}}, "time_plan.duration"),
    ({"time_plan": {"duration": 5, "loops": 1}}, "time_plan.loops"),
    ({"z_plan": {"top": 0, "bottom": 2, "step": 1}}, "z_plan.top"),
    ({"z_plan": {"range": 2, "step": 0}}, "z_plan.step"),
    ({"z_plan": {"range": -2, "step": 1}}, "z_plan.range"),
    ({"z_plan": {"relative": []}}, "z_plan has no place"),
    ({"z_plan": {"range": 2, "step": 1}, "axis_order": "tp"}, "axis_order lacks z"),
    ({"stage_positions": [[1, 2]], "axis_order": "tz"}, "axis_order lacks p"),
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = rig_settings(tmp_path_factory.mktemp("rig"), simulation__motion_px_s=0.0)
    with open_rig(settings) as rig, serving(rig) as client:
        yield rig, client


def test_a_useq_sequence_visits_every_time_position_and_depth(service):
    rig, client = service
    sequence = useq.MDASequence(
        time_plan={"interval": 1.5, "loops": 2},
        stage_positions=[(0, 0, 5), (8, -3, 9)],
        z_plan={"range": 2, "step": 2},
        axis_order="tpz",
    )
    run = take(client, sequence=sequence)
    assert [tuple(f.record.step[axis] for axis in "tpz") for f in run] == list(np.ndindex(2, 2, 2))
    assert [f.record.stage_um for f in run] == [(0, 0, 4), (0, 0, 6), (8, -3, 8), (8, -3, 10)] * 2
    assert run[4].time_s >= 1.5
    alike = np.corrcoef([run[i].camera.ravel() for i in (0, 4, 2)])[0]
    assert alike[1] > 0.95 > 0.3 > alike[2]
    assert not rig.microscope.core.getShutterOpen()


@pytest.mark.parametrize(
    "sequence",
    [
        {"z_plan": {"range": 2.2, "step": 1}},
        {"z_plan": {"top": 1, "bottom": 0, "step": 0.3}, "axis_order": "z"},
        {"time_plan": [{"interval": 0, "loops": 2}] * 3},
        {
            "channels": [{"config": "GFP", "acquire_every": 2}, {"config": "mCherry", "do_stack": False}],
            "time_plan": {"interval": 0, "loops": 5},
            "z_plan": {"range": 2.2, "step": 1},
            "autofocus_plan": {"axes": ["t"]},
        },
        {"time_plan": [{"interval": 1, "duration": 2.5}]},
        {"grid_plan": {"top": 30, "bottom": 0, "left": 0, "right": 60, "overlap": 10}},
        {"grid_plan": {"num_points": 3, "max_width": 500, "max_height": 500, "random_seed": 0}},
        useq.MDASequence(time_plan={"interval": 1, "loops": 2}, grid_plan=GRID).model_dump(mode="json"),
    ],
)
def test_the_announced_number_of_frames_is_the_real_one(service, sequence):
    steps, announced = plan_steps(with_field_size(Plan(frames=2, sequence=sequence), service[0]), service[0])
    assert announced == 2 * len(list(steps)) > 2


def test_the_names_of_positions_and_wells_reach_the_run(service):
    named = [{"x": 1, "y": 2, "name": "contrôle"}, {"x": 3, "y": 4}]
    assert [frame.position for frame in take(service[1], sequence={"stage_positions": named})] == [
        "contrôle",
        None,
    ]
    plate = useq.WellPlatePlan(plate="96-well", a1_center_xy=(5, 0), selected_wells=([0, 1], [0, 2]))
    run = take(service[1], sequence=useq.MDASequence(stage_positions=plate))
    assert [(frame.position, *frame.record.stage_um[:2]) for frame in run] == [
        ("A1", 5, 0),
        ("B3", 18005, -9000),
    ]


def test_a_micro_manager_position_list_is_followed(service, tmp_path):
    listed = write_version_2(tmp_path / "a.pos", {"cell": {"Z": [7.5], "XY": [1.0, -2.0]}})
    flimfuse_command("acquire", "--positions", listed, "--no-process", "--connect", service[1].address)
    (frame,) = flimfuse.open_run(latest(service[1]).path)
    assert (frame.position, frame.record.stage_um) == ("cell", (1, -2, 7.5))


def test_the_stage_is_moved_by_hand_except_during_a_run(service):
    client = service[1]
    client.move(10, 20, 3)
    printed = flimfuse_command("stage", "--x", -4, "--relative", "--connect", client.address).stdout
    assert yaml.safe_load(printed) == {"x": 6, "y": 20, "z": 3}
    run = take(client, sequence={"z_plan": {"range": 2, "step": 2}, "axis_order": "z"})
    assert [frame.record.stage_um for frame in run] == [(6, 20, 2), (6, 20, 4)]
    started = client.acquire(process=False)
    with pytest.raises(FlimfuseError, match="Stop it before moving"):
        client.move(z=0)
    assert client.move().z == 4
    client.stop()
    client.wait(started)


def test_after_a_pause_a_time_lapse_keeps_its_interval_and_its_events(service):
    client = service[1]
    started = client.acquire(sequence={"time_plan": {"interval": 1, "loops": 5}}, process=False)
    until(lambda: latest(client).stored)
    client.pause()
    client.pause()
    flimfuse_command("mark", "10 µM drug", "--connect", client.address)
    time.sleep(3)
    client.resume()
    run = flimfuse.open_run(client.wait(started).path)
    assert [(event.what, event.text) for event in run.events] == [
        ("pause", ""),
        ("mark", "10 µM drug"),
        ("resume", ""),
    ]
    paused_s, marked_s, resumed_s = (event.time_s for event in run.events)
    assert run[0].time_s < paused_s < marked_s < resumed_s - 3
    after = [frame.time_s - resumed_s for frame in run if frame.time_s > resumed_s]
    assert len(after) >= 2
    assert all(time_s >= number for number, time_s in enumerate(after))
    for text, words in (("late", "Nothing is being recorded"), ("", "The mark")):
        with pytest.raises(FlimfuseError, match=words):
            client.mark(text)


def test_summed_cubes_add_up(service):
    run = take(service[1], 2, sum=3)
    raw = [run.exposure("spad", i).astype(int) for i in (3, 4, 5)]
    np.testing.assert_array_equal(run[1].cube.counts, sum(raw))
    assert (len(run), run[1].cube.exposure_ms, run[1].cube.readouts) == (2, 150, 15_000)


def test_a_continuous_run_pauses_in_the_dark_resumes_and_stops_with_nothing_dropped(service):
    rig, client = service
    started = client.acquire(process=False)
    until(lambda: latest(client).stored >= 2)
    with pytest.raises(FlimfuseError, match="still being recorded"):
        client.acquire(1)
    assert client.pause().runs[-1].state == "paused"
    until(lambda: not rig.microscope.core.getShutterOpen())
    held = latest(client).stored
    client.resume()
    until(lambda: latest(client).stored >= held + 2)
    client.stop()
    status = client.wait(started)
    assert (status.state, status.dropped) == ("closed", 0)
    assert min(frame.cube.counts.sum() for frame in flimfuse.open_run(status.path)) > 100_000


def test_a_preview_keeps_only_its_latest_frames_and_goes_with_the_next_run(service):
    rig, client = service
    path = Path(client.wait(client.acquire(26, preview=True, fps=100)).path)
    assert rig.settings.data_folder not in path.parents
    assert flimfuse.open_run(path)[-1].camera.any()
    assert len(list(path.glob("*/0/c.*"))) <= 2 * 21
    take(client, 1)
    assert not path.exists()


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"frames": 0}, "frames is 0"),
        ({"frame": 3}, "is it frames"),
        ({"preset": "bets"}, "no preset 'bets'"),
        ({"fps": 30, "exposure_ms": 100}, "does not fit"),
        ({"sequence": {"keep_shutter_open_across": ["z"]}}, "not keep_shutter_open_across"),
        ({"sequence": {"channels": ["DAPI"]}}, "no channel 'DAPI'. It has: GFP, mCherry"),
        ({"channels": [{"config": "GFP", "group": "Filter"}]}, "no group 'Filter'"),
        ({"channels": [{"config": "GFP", "exposure_ms": 5}]}, r"channels\[0\].exposure_ms"),
        ({"channels": [{"config": "GFP", "camera": "Left"}]}, "camera of its own"),
        ({"channels": [{"config": "GFP", "exposure": 80}], "fps": 20}, "channel GFP: .* does not fit"),
        ({"channels": [{"config": "GFP", "exposure": "inf"}]}, "does not fit"),
        ({"channels": ["GFP", "GFP"]}, "'GFP' twice"),
        ({"channels": ["GFP"], "sequence": {"channels": ["GFP"]}}, "channels twice"),
        ({"channels": ["GFP"], "camera_only": ["mCherry"]}, "camera_only names 'mCherry'"),
        ({"channels": ["GFP"], "sequence": {"axis_order": "tp"}}, "axis_order lacks c"),
        ({"channels": ["GFP"], "sequence": {"autofocus_plan": {"axes": ["z"]}}}, "autofocus_plan.axes"),
        ({"channels": ["GFP"], "sequence": {"autofocus_plan": {"axis": ["p"]}}}, "is it axes"),
        ({"autofocus": "software", "sequence": {"z_plan": {"absolute": [1]}}}, "relative to the focus"),
        ({"marked": True}, "No position is marked"),
        ({"sequence": {"z_plan": {"rnage": 3}}}, "z_plan"),
        *(({"sequence": sequence}, words) for sequence, words in WRONG_SEQUENCES),
        ({"sequence": {"time_plan": {"interval": 1, "loops": 10**9}}}, "the limit is"),
        *(({"name": name}, "not a plain file name") for name in ("../x", "/tmp/x", "..", "a\\b", "C:x", "")),
    ],
)
def test_a_plan_that_cannot_be_followed_is_refused_before_anything_is_written(service, plan, words):
    rig, client = service
    before = set(rig.settings.folder.rglob("zarr.json"))
    with pytest.raises(FlimfuseError, match=words):
        client.acquire(**plan)
    assert set(rig.settings.folder.rglob("zarr.json")) == before


def test_lost_triggers_never_shift_the_pairs_after_them(tmp_path):
    run = recorded(
        tmp_path, {"frames": 40}, simulation__lost_share=0.1, simulation__pool=1, acquisition__fps=100
    )
    assert len(run) + sum(drop.count for drop in run.dropped) == 40
    assert 0 < len(run.dropped) < 20
    for frame in run.frames:
        counters = {
            run.exposures[name][indices[0]].counter for name, indices in frame.shots[0].exposures.items()
        }
        assert len(counters) == 1


def test_a_real_micro_manager_stage_follows_a_sequence(tmp_path):
    plan = {"sequence": {"stage_positions": [[30, 15, 2], [-15, 0, 1]]}}
    run = recorded(tmp_path, plan, **demo_camera(), acquisition__fps=2.0)
    np.testing.assert_allclose(
        [frame.record.stage_um for frame in run], [[30, 15, 2], [-15, 0, 1]], atol=0.02
    )


def test_each_channels_tiles_make_a_mosaic_of_their_own(service, tmp_path):
    service[1].move(0, 0, 0)
    grid = {"grid_plan": {"rows": 1, "columns": 2, "overlap": 25}}
    tiles = take(service[1], sequence=grid, channels=["GFP", "mCherry"], camera_only=["mCherry"])
    measured, marker = flimfuse.stitch_run(tiles.path, tmp_path / "mosaic", "live")
    assert (measured.channel, marker.channel) == ("GFP", "mCherry")
    assert np.isnan(marker.lifetime).all()
    assert np.isfinite(measured.lifetime).mean() > 0.9
    inner = np.s_[8:-8, 8:-8]
    assert np.corrcoef(measured.intensity[inner].ravel(), marker.intensity[inner].ravel())[0, 1] > 0.98


def test_tiles_are_stitched_into_the_true_scene(tmp_path):
    grid = {
        "rows": 2,
        "columns": 2,
        "overlap": 25,
        "relative_to": "top_left",
    }
    changes = {"simulation__motion_px_s": 0.0, "simulation__move_error": 0.02}
    tiles = recorded(tmp_path, {"sequence": {"grid_plan": grid}}, **changes)
    mosaic = flimfuse.stitch_run(tiles.path, tmp_path / "mosaic", "live")
    assert (len(mosaic), mosaic[0].lifetime.shape) == (1, (336, 448))
    rig = SimulatedRig(rig_settings(tmp_path, **changes))
    corner = np.min([frame.record.stage_um[:2] for frame in tiles], axis=0)
    rig.stage_um[:] = corner + 0.02 / 1.02 * (
        tiles[0].record.stage_um[:2] - corner
    )  # the first tile is the anchor
    truth = rig.truth(mosaic.results.registrations[0].changed(sensor_shape=(84, 112), factor=(4, 4)), 0.0)
    inner = np.s_[8:-8, 8:-8]
    assert np.corrcoef(mosaic[0].intensity[inner].ravel(), truth.brightness[inner].ravel())[0, 1] > 0.98
    assert np.sqrt(np.mean((mosaic[0].lifetime - truth.lifetime)[inner] ** 2)) < 0.2
