"""`flimfuse upsample`, `fit` and `process` on users' files."""

import re
import shlex
import shutil

import numpy as np
import pytest
import scipy.io
import tifffile
import yaozarrs
from manual import examples
from rigs import daemon_process, flimfuse_command, rig_settings, worker_process
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.registration.homography import transform
from flimfuse.registration.layout import to_pitches
from flimfuse.simulators.rig import SimulatedRig
from flimfuse.simulators.scenes import make_scene

TIMING = ["--bin-width-ns", "0.0411", "--period-ns", "12.5"]
SCENE = make_scene("membranes", (96, 128))


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("image.tif", SCENE.brightness)
    scipy.io.savemat("maps.mat", {"tau": SCENE.lifetime[::4, ::4], "sd": np.full((24, 32), 0.05)})
    return tmp_path


def test_a_lifetime_map_gives_what_the_api_gives_and_can_be_redone(folder):
    output = invoke(
        "upsample",
        "image.tif",
        "maps.mat:tau",
        "--lifetime-std",
        "maps.mat:sd",
        "--out",
        "$a$.ome.zarr",
        "--preset",
        "live",
    )
    assert "Held-out error" in output
    assert (folder / "$a$.png").exists()
    yaozarrs.validate_zarr_store("$a$.ome.zarr")
    inputs = SCENE.brightness, SCENE.lifetime[::4, ::4], np.full((24, 32), 0.05, np.float32)
    live = flimfuse.open_run("$a$.ome.zarr")[0].lifetime
    np.testing.assert_allclose(live, flimfuse.upsample(*inputs, preset="live").lifetime, atol=1e-5)
    assert "1-best" in invoke("process", "$a$.ome.zarr")
    assert "1-best" in invoke("process", "$a$.ome.zarr"), "there is nothing left to do"
    np.testing.assert_allclose(
        flimfuse.open_run("$a$.ome.zarr")[0].lifetime, flimfuse.upsample(*inputs).lifetime, atol=1e-5
    )
    np.testing.assert_array_equal(flimfuse.open_run("$a$.ome.zarr", "0-live")[0].lifetime, live)


@pytest.mark.parametrize(
    ("second", "options", "words"),
    [
        (np.ones((25, 32)), [], "not a whole multiple"),
        (np.ones((192, 256)), [], "not a whole multiple"),
        (np.full((24, 32), np.nan), [], "no finite value"),
        (np.full((24, 32), 2500.0), [], "picoseconds"),
        (np.ones((0, 32)), [], "has no image or cube"),
        (np.full((24, 32, 9), -1), TIMING, "negative counts"),
        (np.zeros((24, 32, 99)), TIMING, "no decay"),
        (np.ones((24, 32, 9)), TIMING[:2], "laser rate is not known"),
        (np.ones((192, 128, 9)), TIMING, "FLIMera.*--registration and --layout"),
        (np.ones((24, 32)), ["--preset", "fast"], "no preset 'fast'"),
        (np.ones((24, 32)), ["--registration", "auto"], "needs the sensor layout"),
        (np.ones((24, 32, 9)), [*TIMING, "--map", "phasor_g"], "has no map 'phasor_g'"),
        (np.ones((24, 32)), ["--out", "image.tif"], "already exists"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(folder, second, options, words):
    np.save("second.npy", second)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        invoke("upsample", "image.tif", "second.npy", "--out", "out.ome.zarr", *options)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_maps_zeros_are_missing_samples(folder):
    np.save("zeroed.npy", np.where(np.indices((24, 32))[1] < 10, 0, 2.5))
    invoke("upsample", "image.tif", "zeroed.npy", "--preset", "live", "--out", "out.ome.zarr")
    np.testing.assert_allclose(flimfuse.open_run("out.ome.zarr")[0].lifetime, 2.5, rtol=1e-3)


def test_a_refusal_is_one_line_and_status_1(folder):
    done = flimfuse_command("upsample", "image.tif", "maps.mat", "--out", "out", status=1)
    assert done.stderr.splitlines() == [
        "Error: maps.mat holds more than one image or cube: tau (24×32), sd (24×32). Name one, "
        "as in maps.mat:tau"
    ]


def test_raw_files_of_a_flimera_rig_are_registered_by_points_automatically_or_from_the_rig_file(folder):
    rig = SimulatedRig(rig_settings(folder, simulation__faults=False, simulation__rotation_deg=100))
    tifffile.imwrite("frame.tif", rig.frame(0, 0.0, 50))
    np.save("cube.npy", rig.cube(0, 0.0, 50).counts)
    spad = np.array([[2, 3], [3, 28], [44, 29], [45, 2]])
    pairs = np.hstack([transform(rig.registration.matrix, to_pitches(spad, "flimera", (48, 32))), spad])
    np.savetxt("points.csv", pairs, delimiter=";", header="camera_y;camera_x;spad_y;spad_x")
    (folder / "calibration").mkdir()
    (folder / "calibration/registration.json").write_text(rig.registration.model_dump_json())
    for name, options in {
        "points": ["--registration", "points.csv", "--layout", "flimera", *TIMING],
        "auto": ["--registration", "auto", "--layout", "FLIMera", *TIMING],
        "rig": ["--rig", "rig.toml", *TIMING[:2], "--method", "phasor", "--map", "phasor_g"],
    }.items():
        invoke("upsample", "frame.tif", "cube.npy", "--out", name, "--preset", "live", *options)
        error = flimfuse.open_run(name)[0].lifetime - rig.truth(rig.registration, 0.0).lifetime
        assert np.sqrt(np.mean(error**2)) < 0.25
    np.savetxt(
        "points.csv", np.hstack([np.roll(pairs[:, :2], 2, 0), spad]), header="camera_y camera_x spad_y spad_x"
    )
    wrong = "upsample", "frame.tif", "cube.npy", "--out", "wrong", "--preset", "live", *TIMING
    wrong += "--registration", "points.csv", "--layout", "flimera"
    assert "do not match" in str(CliRunner().invoke(app, wrong).exception)
    invoke(*wrong, "--no-check-points")
    assert flimfuse.open_run("wrong")[0].processed
    phase = 2 * np.pi / 12.5 * rig.truth(rig.registration, 0.0).lifetime
    assert np.median(np.abs(flimfuse.open_run("rig")[0].image("phasor_g") - 1 / (1 + phase**2))) < 0.03


def test_the_real_pair_gives_the_same_image_from_files_and_replayed_as_the_readme_says(folder, data_file):
    for name in ("cmos.mat", "spad.mat"):
        shutil.copy(data_file(f"spad_cmos_pair/{name}"), folder)
    line = next(text for _, text in examples("README.md") if text.startswith("flimfuse upsample cmos.mat"))
    toml = next(text for language, text in examples("README.md") if language == "toml")
    invoke(*shlex.split(line)[1:], "--preset", "live")
    direct = flimfuse.open_run("cell.ome.zarr")[0]
    config = folder / "replay.toml"
    config.write_text(toml + '[daemon]\naddress = "127.0.0.1:*"\n')
    with daemon_process(config) as (client, _), worker_process(client, folder):
        output = flimfuse_command("acquire", "--frames", 2, "--name", "a", "--connect", client.address).stdout
    assert "2 stored, 0 dropped, 2 processed" in output
    replayed = flimfuse.open_run("runs/a")
    assert not replayed.info.simulated
    assert direct.lifetime.shape == (608, 304)
    assert np.isfinite(direct.lifetime).all()
    assert 1.8 < np.median(direct.lifetime) < 2.5
    np.testing.assert_allclose(replayed[0].lifetime, direct.lifetime, rtol=2**-11)  # a stream's are rounded


@pytest.mark.parametrize(
    ("name", "options", "low", "high"),
    [
        ("flimera/coumarin.mat", ["--bin-width-ns", 0.0411, "--period-ns", 20], 2.4, 2.7),
        ("spad_cmos_pair/spad.mat", ["--bin-width-ns", 0.047, "--period-ns", 12.5], 1.8, 2.5),
        ("tcspc/beads.sdt", ["--period-ns", 12.5, "--irf", "tcspc/beads_irf.csv"], 1.9, 2.4),
        ("tcspc/vf21_0mV.sdt", ["--irf", "tcspc/vf21_irf.sdt"], 1.7, 2.6),
        ("tcspc/vf21_minus80mV.sdt", ["--irf", "tcspc/vf21_irf.sdt"], 1.4, 2.3),
        ("tcspc/hazelnut.ptu", [], 0.3, 3.0),
    ],
)
def test_every_real_cube_fits_from_the_command_line(folder, data_file, name, options, low, high):
    invoke(
        "fit", data_file(name), "--out", "fit.tif", *(data_file(o) if "/" in str(o) else o for o in options)
    )
    with tifffile.TiffFile("fit.tif") as file:
        assert 'Name="lifetime_std"' in file.ome_metadata
        names = re.findall(r'<Channel [^>]*Name="([^"]+)"', file.ome_metadata)
        maps = dict(zip(names, file.asarray(), strict=True))
    lit = np.isfinite(maps["lifetime"])  # the median of faint pixels' photon sums means nothing
    assert low < np.average(maps["lifetime"][lit], weights=maps["photons"][lit]) < high
    assert (folder / "fit.png").exists()


def test_every_commands_help_has_an_example():
    for arguments in [
        [],
        *([c.callback.__name__.replace("_", "-")] for c in app.registered_commands),
        ["calibrate"],
    ]:
        assert "Example: flimfuse" in invoke(*arguments, "--help")


def test_commands_say_how_well_the_model_fits_and_when_nothing_matches_the_drift(folder):
    rig = SimulatedRig(rig_settings(folder, simulation__scene="uniform", simulation__faults=False))
    tifffile.imwrite("frame.tif", rig.frame(0, 0.0, 50))
    np.save("cube.npy", rig.cube(0, 0.0, 50).counts)
    (folder / "registration.json").write_text(rig.registration.model_dump_json())
    options = ["--registration", "registration.json", "--preset", "live", *TIMING]
    said = invoke("upsample", "frame.tif", "cube.npy", "--out", "run", *options)
    assert "could not be matched" in said
    assert "reduced chi-square" in said and "poorly" not in said
    assert "reduced chi-square" in invoke("fit", "cube.npy", *TIMING)
