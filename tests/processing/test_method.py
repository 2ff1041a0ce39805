"""The interface that every reconstruction shares."""

import subprocess
import sys

import numpy as np
import pytest

from flimfuse import FlimfuseError, process_run
from flimfuse.core.job import Calibrations
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import check_recipe
from flimfuse.registration.homography import own_grid
from flimfuse.runs.importing import Import
from flimfuse.runs.raw import Raw

OPTICS = {"na": 1.3, "wavelength_nm": 660, "pixel_nm": 65}
VOLUME = {"z_step_nm": 200, "excitation_nm": 640, "refractive_index": 1.5}


def test_the_daemon_can_check_any_recipe_without_torch():
    script = """
import sys
import flimfuse.rig.wiring, flimfuse.acquisition.daemon
from flimfuse.core.recipe import Recipe
from flimfuse.processing.pipeline import check_recipe
optics = {"na": 1.3, "wavelength_nm": 660, "pixel_nm": 65}
options = {"sri-net": {}, "bigfuse": {}, "b-sim": optics, "example-based": {"pixel_nm": 65}}
for name in options:
    check_recipe(Recipe(reconstruction=name, options=options[name]))
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-P", "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("values", "exposures", "words"),
    [
        ({"reconstruction": "magic"}, None, "no reconstruction 'magic'; choose from sisifus"),
        ({"reconstruction": "BigFUSE"}, 1, "needs 2 camera exposures in a shot, not 1"),
        ({"reconstruction": "bigfuse", "options": {"feather": 3}}, 2, r"is it feather_px\?"),
        ({"reconstruction": "b-sim"}, 9, "na is missing"),
        ({"reconstruction": "b-sim", "options": OPTICS | VOLUME}, 15, "one at a time"),
        ({"files": {"weights": "w.safetensors"}}, None, "sisifus takes no file 'weights'"),
    ],
)
def test_a_recipe_that_no_worker_could_follow_is_refused(values, exposures, words):
    with pytest.raises(FlimfuseError, match=words):
        check_recipe(Recipe.checked(values, "rig.toml"), exposures)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reconstruction": "sisifus"}, "one detector alone"),
        ({"options": {"factor": 2}}, "factor is not a setting"),
        ({"method": "phasor"}, "no lifetimes to fit"),
        ({"options": {"smoothness": "-1"}}, "smoothness is '-1'"),
    ],
)
def test_a_refused_reprocessing_leaves_a_camera_only_run_as_it_was(tmp_path, change, words):
    views = np.random.default_rng(0).poisson(50, (2, 32, 32)).astype(np.uint16)
    Import(tmp_path / "run", Recipe(reconstruction="bigfuse"), {}).run(
        [Raw(views)], 1, own_grid((32, 32), 1, None), Calibrations()
    )
    with pytest.raises(FlimfuseError, match=words):
        process_run(tmp_path / "run", **change)
    assert [kept.name for kept in process_run(tmp_path / "run", "best").result_sets] == ["0-bigfuse"]
    assert process_run(tmp_path / "run", options={"smoothness": "2"}).results.name == "1-bigfuse"
