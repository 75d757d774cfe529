"""Compiling the engine ahead of time."""

import pytest

from streamseg.daemon import warmup
from streamseg.errors import OutputError
from tests.support.processes import run_streamseg


def test_warm_up_reports_the_directory_that_holds_the_kernels():
    result = run_streamseg("warm-up")
    directory = warmup.precompile_engine()
    assert result.returncode == 0, result.stderr
    assert str(directory) in result.stderr
    assert any(directory.glob("kernels-*/decoder.*.nbc"))


def test_cache_in_a_temporary_directory_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(warmup, "prepare_writable_directory", lambda: tmp_path / "kernels")
    with pytest.raises(OutputError, match="NUMBA_CACHE_DIR"):
        warmup.precompile_engine()
