import logging
import subprocess
import sys

import pytest

from flimfuse.cli import shared
from flimfuse.core import kernels


def test_a_command_says_that_it_compiles_and_is_silent_once_that_is_done(monkeypatch, capsys):
    def twice(value):
        return 2 * value

    twice.__module__ = kernels.__name__
    twice = kernels.numba.njit(twice)
    monkeypatch.setattr(shared, "_PLAIN_LINE_EVERY_S", -1.0)
    monkeypatch.setattr(kernels, "_NOTICE_EVERY_S", 0.0)
    with shared.progress_bar():
        assert twice(1) == 2
        assert "Compiling for this machine" in capsys.readouterr().err
        assert twice(2) == 4
    assert not capsys.readouterr().err
    assert not logging.getLogger("flimfuse.compiling").handlers


HALVES = """
from flimfuse.core.kernels import compiling_beside, kernel

@kernel
def first(x):
    return x + 1

@kernel
def second(x):
    return 2 * x

def warm_up():
    second(1)

def both():
    first.py_func.__module__ = "flimfuse.halves"
    with compiling_beside(warm_up):
        first(1)
    print([sum(each.stats.cache_hits.values()) for each in (first, second)])
"""


@pytest.mark.skipif(kernels.CORES < 2, reason="One core has none to spare")
def test_a_first_start_finds_in_the_cache_what_another_process_compiled_meanwhile(tmp_path, monkeypatch):
    (tmp_path / "halves.py").write_text(HALVES)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    found = subprocess.check_output([sys.executable, "-c", "import halves; halves.both()"], text=True)
    assert found.strip() == "[0, 1]"
