import time

from rigs import rig_settings

from flimfuse.drivers.paced import SoftwareTrigger
from flimfuse.drivers.protocol import Request
from flimfuse.simulators.devices import SimulatedSpad


def test_a_pool_drawn_again_costs_no_frames_but_a_slow_reader_does(tmp_path, monkeypatch):
    spad = SimulatedSpad(rig_settings(tmp_path, simulation__pool=1), SoftwareTrigger(real_time=True))
    draw, twice_the_buffer_s = spad.rig.cube, 1.1

    def slowly(*arguments):
        time.sleep(twice_the_buffer_s)
        return draw(*arguments)

    monkeypatch.setattr(spad.rig, "cube", slowly)
    spad.start(Request(triggers=None, fps=1000.0, exposure_ms=0.5))
    assert [spad.read(1.0).counter for _ in range(5)] == [0, 1, 2, 3, 4]
    time.sleep(twice_the_buffer_s)
    assert spad.read(1.0).counter > 500
