"""The configuration's Shutdown preset, on Micro-Manager's real demo devices."""

from pathlib import Path

import pytest
from rigs import demo_camera, rig_settings

from flimfuse import FlimfuseError
from flimfuse.drivers.mm import UniMMCore
from flimfuse.rig.wiring import open_rig

LASER = """
ConfigGroup,System,Startup,Excitation,Label,Chroma-HQ570
ConfigGroup,System,Shutdown,Dichroic,Label,{dichroic}
ConfigGroup,System,Shutdown,Excitation,Label,Empty
"""


@pytest.mark.parametrize(
    ("changes", "inside", "dichroic", "error"),
    [
        ({}, None, "Q505LP", None),
        ({}, KeyboardInterrupt, "Q505LP", KeyboardInterrupt),
        ({"camera__properties__Nonsense": 1}, None, "Q505LP", FlimfuseError),
        ({"spad__driver": "absent"}, None, "Q505LP", FlimfuseError),
        ({}, None, "no such label", FlimfuseError),
    ],
    ids=["clean", "ctrl-c", "bad camera setting", "no SPAD array", "another device fails"],
)
def test_it_is_applied_on_every_way_out(tmp_path, monkeypatch, changes, inside, dichroic, error):
    demo, left = Path(demo_camera()["camera__config"]), []
    (tmp_path / "rig.cfg").write_text(demo.read_text() + LASER.format(dichroic=dichroic))

    class Watched(UniMMCore):
        def unloadAllDevices(self):
            if "Excitation" in self.getLoadedDevices():
                left.append(self.getStateLabel("Excitation"))
            super().unloadAllDevices()

    monkeypatch.setattr("flimfuse.drivers.microscope.UniMMCore", Watched)
    own = {"camera__config": "rig.cfg", "camera__adapters": demo.parent, "simulation__calibrated": False}
    settings, raised = rig_settings(tmp_path, **demo_camera() | own | changes), None
    try:
        with open_rig(settings) as rig:
            assert rig.microscope.core.getStateLabel("Excitation") == "Chroma-HQ570"
            if inside:
                raise inside
    except (FlimfuseError, KeyboardInterrupt) as caught:
        raised = type(caught)
    assert (left, raised) == (["Empty"], error)
