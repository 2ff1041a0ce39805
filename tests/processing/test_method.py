"""The interface that every reconstruction shares."""

import subprocess
import sys

import pytest

from flimfuse import FlimfuseError
from flimfuse.core.settings import Recipe
from flimfuse.processing.pipeline import check_recipe


def test_the_daemon_can_check_any_recipe_without_torch():
    script = """
import sys
from importlib import import_module
import flimfuse.wiring, flimfuse.acquisition.daemon
from flimfuse.core.methods import RECONSTRUCTIONS
assert all(import_module(f"flimfuse.processing.{t.package}.method").METHOD for t in RECONSTRUCTIONS.values())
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
        ({"files": {"weights": "w.safetensors"}}, None, "sisifus takes no file 'weights'"),
    ],
)
def test_a_recipe_that_no_worker_could_follow_is_refused(values, exposures, words):
    with pytest.raises(FlimfuseError, match=words):
        check_recipe(Recipe.checked(values, "rig.toml"), exposures)
