import numpy as np
import pytest
from rigs import recorded, rig_settings

import flimfuse
from flimfuse.rig.demo import score
from flimfuse.simulators.rig import SimulatedRig

STILL = {"simulation__motion_px_s": 0.0, "simulation__bleaching_per_s": 0.0}
SHIFTER = {"scan__mover": "shifter", "scan__device": "Shifter"}
DOUBLE = {"frames": 2, "double_scan": True}


def processed(folder, plan, name="run", **changes):
    return flimfuse.process_run(recorded(folder, plan, name, **STILL | changes).path, "live")


def column_pattern(error):
    """The rms of an error that repeats every four pitches."""
    spectrum = np.abs(np.fft.rfft(error.mean(axis=0))) * np.sqrt(2) / error.shape[1]
    return spectrum[error.shape[1] // 16]


@pytest.mark.parametrize(
    ("changes", "shift"),
    [
        ({"simulation__move_error": 0.2}, 2.4),
        ({"simulation__move_error": -0.2, **SHIFTER}, 1.6),
        ({"simulation__bleaching_per_s": 2.1}, 2.0),
        ({"simulation__backlash_um": 0.3, "acquisition__backlash_um": 0.5}, 2.0),
        ({"simulation__motion_px_s": 60.0}, None),
        ({"simulation__motion_px_s": 60.0, **SHIFTER}, None),
    ],
)
def test_samples_sit_where_they_were_taken_and_leave_no_column_pattern(tmp_path, changes, shift):
    run = processed(tmp_path, DOUBLE, **changes)
    rig = SimulatedRig(rig_settings(tmp_path, **STILL | changes))
    error = run[1].lifetime - rig.truth(rig.registration, 0.1).lifetime
    assert np.sqrt(np.mean(error**2)) < 0.17
    assert column_pattern(error) < 0.012
    assert shift is None or run[1].quality["shot1_x_pitch"] == pytest.approx(shift, abs=0.06)
    assert (len(run[1].cubes), run[1].cube.counts.shape) == (2, (48, 64, 326))


def test_a_double_scan_beats_a_single_shot_with_the_same_photons(tmp_path):
    fine = {"simulation__scene": "vesicles", "simulation__photons": 75}
    single = processed(tmp_path, {"frames": 2, "sum": 2}, "single", **fine)
    double = processed(tmp_path, DOUBLE, "double", **fine)
    assert score(double).flimfuse < score(single).flimfuse


def test_any_list_of_shifts_is_served(tmp_path):
    run = processed(tmp_path, {"frames": 1, "shifts": [(0, 0), (0.5, 2), (-0.5, 1.5)]}, **SHIFTER)
    found = [run[0].quality[f"shot{shot}_{axis}_pitch"] for shot in (1, 2) for axis in "yx"]
    np.testing.assert_allclose(found, [0.5, 2, -0.5, 1.5], atol=0.06)


def test_drift_between_the_detectors_is_tracked_corrected_and_recorded(tmp_path):
    run = processed(tmp_path, {"frames": 11}, simulation__drift_px_s=24.0)
    drift = [(frame.quality["drift_y_pitch"], frame.quality["drift_x_pitch"]) for frame in run]
    np.testing.assert_allclose(drift, np.outer(np.arange(11) * 0.3, [0.6, -0.8]), atol=0.06)
    rig = SimulatedRig(rig_settings(tmp_path, **STILL))
    rig.stage_um[:] = np.array([-0.8, 0.6]) * 3 * 0.42  # the grid goes with the SPAD array
    error = run[10].lifetime - rig.truth(rig.registration, 0.0).lifetime
    assert np.sqrt(np.mean(error[:-8, 10:] ** 2)) < 0.19
