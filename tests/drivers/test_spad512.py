import numpy as np
import pytest
from gated_photons import Spad512Server, gated_counts
from rigs import recorded, rig_settings

from flimfuse import FlimfuseError
from flimfuse.core.job import Calibrations
from flimfuse.core.settings import Recipe
from flimfuse.drivers.conformance import check_driver
from flimfuse.drivers.protocol import Request
from flimfuse.drivers.registry import open_spad
from flimfuse.processing.pipeline import fit_cube

GATES = {"steps": 16, "step_ns": 1.26, "width_ns": 6.2, "period_ns": 25.0, "pulse_ns": 7.5}


@pytest.fixture
def server():
    gates = np.zeros((16, 512, 512), np.uint16)
    gates[:, 100, :] = gated_counts(np.random.default_rng(0), 2.2, 512, 300, **GATES).T
    gates[:, 0, :2] = np.frombuffer(b"DONE", "<u2")
    with Spad512Server(gates) as running:
        yield running


def options(server):
    values = {"port": server.port, "steps": 16, "step_ps": 1260, "width_ns": 6}
    changes = {f"spad__options__{name}": value for name, value in values.items()}
    return changes | {
        "spad__driver": "spad512",
        "spad__layout": "square",
        "laser__rate_mhz": 40,
        "acquisition__fps": 2,
    }


def test_it_keeps_the_protocol(tmp_path, server):
    check_driver(lambda: open_spad(rig_settings(tmp_path, **options(server))))
    assert server.commands[2] == ["G", "8", "3.125", "1", "16", "1260", "0", "6", "0", "1", "0", "0", "1"]


def test_gates_are_recorded_whole_and_fitted_as_gates(tmp_path, server):
    cube = recorded(tmp_path, {"frames": 2, "fps": 1, "exposure_ms": 100}, **options(server))[1].cube
    np.testing.assert_array_equal(cube.counts, np.moveaxis(server.gates, 0, -1))
    lifetime = fit_cube(cube, Calibrations(), Recipe()).lifetime
    assert lifetime[100].mean() == pytest.approx(2.2, rel=0.02)
    assert np.isnan(np.delete(lifetime, 100, axis=0)).all()


@pytest.mark.parametrize(("fault", "words"), [("error", "refused 'G,"), ("hang up", "closed the connection")])
def test_a_failure_is_reported_and_the_next_sequence_reconnects(tmp_path, server, fault, words):
    driver = open_spad(rig_settings(tmp_path, **options(server)))
    server.fault = fault
    driver.start(Request(1, 10.0, 10.0))
    with pytest.raises(FlimfuseError, match=words):
        driver.read(10)
    server.fault = None
    driver.start(Request(1, 10.0, 10.0))
    assert driver.read(10).data.any()
    driver.close()


def test_as_the_source_of_the_trigger_it_is_paired_from_the_first_sweep(tmp_path, server):
    run = recorded(tmp_path, {"frames": 3, "fps": 1}, **options(server), acquisition__trigger="spad")
    assert [frame.shots[0].exposures for frame in run.frames] == [
        {"camera": (n,), "spad": (n,)} for n in range(3)
    ]
    assert run[0].cube.exposure_ms == pytest.approx(870)


def test_a_silent_array_times_out(tmp_path, server):
    server.fault = "silent"
    with pytest.raises(FlimfuseError, match="SPAD array sent nothing"):
        recorded(tmp_path, {"frames": 20}, **options(server), acquisition__timeout_s=0.5)


def test_another_laser_rate_than_the_rig_files_is_refused(tmp_path, server):
    server.laser_hz = 80e6
    with pytest.raises(FlimfuseError, match=r"measures a laser rate of 80 MHz, but laser\.rate_mhz is 40"):
        recorded(tmp_path, {"frames": 1}, **options(server))
    assert not (tmp_path / "run").exists()


def test_no_command_is_sent_until_its_own_calibration_is_over(tmp_path, server):
    server.calibrates_s = 1.0
    with pytest.raises(FlimfuseError, match="still calibrating"):
        open_spad(rig_settings(tmp_path, **options(server), spad__options__start_up_s=0.1))
    open_spad(rig_settings(tmp_path, **options(server))).close()
    assert (server.interrupted, server.commands[0]) == (False, ["R"])
