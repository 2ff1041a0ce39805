"""Whole experiments through real processes: channels, named positions, autofocus, a pause and a mark."""

import numpy as np
import pytest
import tifffile
from cell_trials import read_table
from rigs import daemon_process, demo_camera, flimfuse_command, latest, rig_file, until, worker_process

import flimfuse
from flimfuse.core.settings import load_settings
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.storage.calibration_folder import keep_calibration

PLACES = {"control": (0, 0), "low dose": (12, 3), "10 µM": (-9, 6)}
FPS, DRIFT_UM_S, INTERVAL_S = 20, 0.5, 1.0


def experiment(client, folder, **plan):
    """Two time points at three marked positions, with a pause and a mark after the first frame."""
    for name, place in PLACES.items():
        client.move(*place)
        client.mark_position(name)
    with worker_process(client, folder):
        time_plan = {"interval": INTERVAL_S, "loops": 2}
        started = client.acquire(marked=True, sequence={"time_plan": time_plan}, **plan)
        until(lambda: latest(client).stored)
        client.pause()
        client.mark("drug added")
        client.resume()
        return flimfuse.open_run(client.wait(started).path)


def check_names_and_times(run, channels, folder):
    planned = [(position, channel) for _ in range(2) for position in PLACES for channel in channels]
    assert [(frame.position, frame.channel) for frame in run] == planned
    assert all(frame.processed for frame in run)
    np.testing.assert_allclose(
        [f.record.stage_um[:2] for f in run], [PLACES[p] for p, _ in planned], atol=0.02
    )
    times_s = [frame.time_s for frame in run]
    assert times_s == sorted(times_s)
    assert run[len(run) // 2].time_s >= INTERVAL_S
    assert [(event.what, event.text) for event in run.events] == [
        ("pause", ""),
        ("mark", "drug added"),
        ("resume", ""),
    ]
    assert times_s[0] < run.events[1].time_s < times_s[-1]
    flimfuse.export_run(run.path, folder / "table.csv")
    rows = {int(row["frame"]): row for row in read_table(folder / "table.csv")}
    assert [(rows[n]["position"], rows[n]["channel"]) for n in range(len(run))] == planned
    assert [float(rows[n]["time_s"]) for n in range(len(run))] == pytest.approx(times_s, abs=1e-3)
    flimfuse.export_run(run.path, folder / "images.ome.tif")
    with tifffile.TiffFile(folder / "images.ome.tif") as file:
        assert all(name in file.ome_metadata for name in ("control", "low dose", *channels))


def test_on_the_simulated_rig_under_focus_drift(tmp_path):
    """The fit is kept from aligning the response, so that another channel's calibration would show."""
    changes = {"simulation__focus_drift_um_s": DRIFT_UM_S, "simulation__motion_px_s": 0.0}
    config = rig_file(
        tmp_path, **changes, processing__align_irf=False, autofocus__range_um=6, autofocus__step_um=1.5
    )
    with daemon_process(config) as (client, _):
        run = experiment(client, tmp_path, channels=["GFP", "mCherry"], autofocus="software")
    check_names_and_times(run, ["GFP", "mCherry"], tmp_path)
    exposures = [
        7 * (frame.record.index // 2) + 5 + frame.record.index % 2 for frame in run
    ]  # 5 focus on each pair
    depths_um = DRIFT_UM_S * np.array(exposures) / FPS
    np.testing.assert_allclose([frame.record.stage_um[2] for frame in run], depths_um, atol=0.3)
    assert depths_um[-1] > 1
    rig = SimulatedRig(load_settings(rig_file(tmp_path, simulation__motion_px_s=0.0)))
    again = flimfuse.process_run(run.path, "live", seed=1)
    assert again.results.number == 1
    for frame in (*run[-2:], *again[-2:]):
        rig.channel, rig.stage_um[:] = frame.channel, frame.record.stage_um[:2]
        truth = rig.truth(rig.registration, 0.0)
        assert np.nanmedian(frame.lifetime / truth.lifetime) == pytest.approx(1, abs=0.04)
        assert np.corrcoef(frame.intensity.ravel(), truth.brightness.ravel())[0, 1] > 0.98
        assert abs(frame.quality["drift_y_pitch"]) < 0.2


def test_on_micro_managers_demo_configuration(tmp_path):
    """Its camera and its simulated SPAD array see nothing alike, so this is about the devices alone."""
    config = rig_file(tmp_path, **demo_camera(), acquisition__fps=2.0, channels__DAPI__camera_only=True)
    keep_calibration(
        tmp_path / "calibration", "registration", SimulatedRig(load_settings(config)).registration
    )
    with daemon_process(config) as (client, _):
        assert client.set_channel("Cy5").autofocus == ("hardware", "software")
        for plan, words in (
            ({"channels": ["Objective/20X"]}, "one objective"),
            ({"channels": ["Camera/LowRes"]}, "Binning"),
        ):
            with pytest.raises(flimfuse.FlimfuseError, match=words):
                client.acquire(**plan)
        channels = [{"config": "FITC", "exposure": 30}, {"config": "DAPI", "exposure": 10}]
        run = experiment(client, tmp_path, channels=channels, autofocus="hardware")
        assert client.controls().channel == "Cy5"
    check_names_and_times(run, ["FITC", "DAPI"], tmp_path)
    assert [exposure.exposure_ms for exposure in run.exposures["camera"]] == [30, 10] * 6
    assert len(run.exposures["spad"]) == 6
    assert [bool(np.isfinite(frame.lifetime).any()) for frame in run] == [True, False] * 6
    assert all(np.nanstd(frame.intensity) > 0 for frame in run)
    assert "12 stored, 0 dropped, 12 processed" in flimfuse_command("verify", run.path).stdout
