"""An option is declared once, reaches everything, and is neither lost nor stuck."""

import subprocess
import sys

import numpy as np
import pytest
from manual_inputs import LIGHT, cube
from rigs import recorded, rig_file
from typer.testing import CliRunner

import flimfuse
from flimfuse.cli import app
from flimfuse.storage.calibration_folder import keep_calibration

TIMING = "--bin-width-ns 0.047 --period-ns 12.5"
ONE_MORE_OPTION = f"""
import flimfuse.core.options.fit as declared
from flimfuse.core.model import option

class FitOptions(declared.FitOptions):
    salt: float = option(1.0, "How much of it.", gt=0)

declared.FitOptions = FitOptions

import flimfuse, pathlib, pytest
from flimfuse.cli import app
from flimfuse.core.settings import load_settings
from flimfuse.processing import lifetime
from typer.testing import CliRunner

fit, seen = lifetime.fit_lifetime, []
lifetime.fit_lifetime = lambda *a, salt, **k: seen.append(salt) or fit(*a, **k)
def invoke(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).output

for command in ("fit", "upsample", "evaluate", "enlarge", "process", "stitch"):
    assert "--salt" in (usage := invoke(command + " --help")) and "How much of it." in usage
assert load_settings("rig.toml").processing.salt == 2
invoke("fit cube.npy {TIMING} --salt 3")
invoke("upsample image.npy cube.npy {TIMING} --preset live --salt 4 --out run")
invoke("process run --salt 5")
assert flimfuse.process_run("run", salt=6).results.recipe.salt == 6
invoke("process run --unset salt")
with pytest.raises(flimfuse.FlimfuseError, match="salt is -1"):
    invoke("process run --salt -1")
assert list(dict.fromkeys(seen)) == [3, 4, 5, 6, 1], seen
"""


def invoke(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("image.npy", LIGHT)
    np.save("cube.npy", cube().counts)


def test_a_new_option_needs_one_declaration(tmp_path):
    rig_file(tmp_path, processing__salt=2)
    done = subprocess.run([sys.executable, "-P", "-c", ONE_MORE_OPTION], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_list_of_commands_loads_no_heavy_library():
    script = (
        "import sys; from flimfuse.cli import app; app(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'pydantic'} & sys.modules.keys();"
        "app(['sim', '--help'], standalone_mode=False); assert 'numpy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-P", "-c", script], capture_output=True).returncode == 0


def test_mle_follows_global_with_a_donor_lifetime():
    fret = "--method global --donor-lifetime-ns 3.5 --map fret_efficiency"
    invoke(f"upsample image.npy cube.npy {TIMING} --preset live {fret} --out run")
    invoke("process run --method mle")
    invoke(f"upsample image.npy cube.npy {TIMING} --preset live --out plain")
    np.testing.assert_array_equal(
        flimfuse.open_run("run")[0].lifetime, flimfuse.open_run("plain")[0].lifetime
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--donor-lifetime-ns 3", "goes with the method"),
        ("--exclude-bins 0-9999", "bins"),
        ("--map x", "no map"),
    ],
)
def test_a_recipe_that_cannot_work_displaces_no_results(flags, words):
    invoke(f"upsample image.npy cube.npy {TIMING} --preset live --out run")
    with pytest.raises(flimfuse.FlimfuseError, match=words):
        invoke(f"process run {flags}")
    assert [results.name for results in flimfuse.open_run("run").result_sets] == ["0-live"]


def test_a_stored_gate_width_is_kept(tmp_path):
    opens = np.arange(25) * 0.5
    ages = (opens[:, None] + np.linspace(0, 5, 200) - 6) % 12.5
    gated = np.random.default_rng(0).poisson(2000 * np.exp(-ages / 2.0).mean(axis=1), (24, 24, 25))
    np.save("gated.npy", gated)
    invoke(
        "upsample image.npy gated.npy --bin-width-ns 0.5 --period-ns 12.5 --gate-ns 5 --preset live --out a"
    )
    invoke("upsample image.npy a --preset live --out b")
    first, second = (flimfuse.open_run(name)[0] for name in "ab")
    assert second.cube.gate_ns == 5
    np.testing.assert_array_equal(second.lifetime, first.lifetime)
    assert np.median(second.lifetime) == pytest.approx(2.0, rel=0.03)
    assert float(invoke("fit a").split("median ")[1].split(",")[0]) == pytest.approx(2.0, rel=0.03)


def test_process_takes_the_fit_from_a_rig_file_and_flags_overrule_it(tmp_path):
    run = recorded(tmp_path, {"frames": 1}, simulation__scene="fret-cells")
    keep_calibration(tmp_path / "calibration", "registration", run.results.registrations[0])
    keep_calibration(tmp_path / "calibration", "timing", run.calibrations(0).spad)
    fit = {
        "method": "global",
        "lifetimes_ns": (1.0, 2.7),
        "donor_lifetime_ns": 2.7,
        "maps": ("fret_efficiency",),
    }
    rig_file(tmp_path, **{f"processing__{name}": value for name, value in fit.items()})
    invoke("process run --preset live --rig rig.toml")
    first = flimfuse.open_run("run")
    assert first.results.recipe.model_dump(include=set(fit)) == fit
    invoke("process run --rig rig.toml --lifetimes-ns 1 2.8 --donor-lifetime-ns 5.4 --no-align-irf")
    second = flimfuse.open_run("run")
    assert (second.results.recipe.lifetimes_ns, second.results.recipe.align_irf) == ((1, 2.8), False)
    kept = [
        1 - np.nanmedian(flimfuse.open_run("run", r.results.name)[0].image("fret_efficiency"))
        for r in (first, second)
    ]
    assert kept[1] == pytest.approx(kept[0] / 2, rel=0.1), "twice the donor's lifetime halves 1 - E"
