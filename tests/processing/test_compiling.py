import logging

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
