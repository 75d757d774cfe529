"""Each test compiles two small kernels in its own copy of the package."""

import os
import resource
import shutil
import subprocess
import sys
from typing import NamedTuple

import numba
import pytest

from streamseg.engine.jit import kernel
from streamseg.kernel_cache import PACKAGE_DIRECTORY

PROGRAM = """
import logging
logging.basicConfig(level="INFO")
from streamseg.engine.outer import outer
print(outer(1))
"""
KERNEL_MODULE = """
from streamseg.engine.jit import kernel
from streamseg.engine.{module} import {name}

@kernel
def {function}(x):
    return {expression}
"""


class Result(NamedTuple):
    output: int
    was_compiled: bool


@pytest.fixture
def package_directory(tmp_path):
    """An installation in which one kernel calls another, which reads a third module's constant."""
    ignored = shutil.ignore_patterns("__pycache__", "weights")
    directory = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "streamseg", ignore=ignored)
    (directory / "engine/constant.py").write_text("GAIN = 2\n")
    (directory / "engine/inner.py").write_text(
        KERNEL_MODULE.format(
            module="constant", name="GAIN", function="inner", expression="GAIN * x"
        )
    )
    (directory / "engine/outer.py").write_text(
        KERNEL_MODULE.format(module="inner", name="inner", function="outer", expression="inner(x)")
    )
    return directory


def run_kernel(package_directory, preexec_fn=None, **variables):
    root = package_directory.parent
    environment = {**os.environ, "XDG_CACHE_HOME": str(root / "cache"), "TMPDIR": str(root)}
    environment.pop("NUMBA_CACHE_DIR", None)
    process = subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM],
        cwd=root,
        preexec_fn=preexec_fn,
        env=environment | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        check=True,
    )
    return Result(int(process.stdout), was_compiled="compiling" in process.stderr)


def make_unwritable(directory):
    """Create a file at the directory's path, because permissions do not restrict root."""
    directory.touch()
    return directory


def test_change_to_an_imported_constant_replaces_the_cache(package_directory):
    run_kernel(package_directory)
    (package_directory / "engine/constant.py").write_text("GAIN = 3\n")
    assert run_kernel(package_directory) == Result(3, was_compiled=True)
    assert len(list(package_directory.rglob("*.nbi"))) == 2


def test_corrupt_files_are_compiled_again(package_directory):
    run_kernel(package_directory)
    (outer_data_path,) = package_directory.rglob("outer*.nbc")
    outer_data_path.write_bytes(bytes(512) + outer_data_path.read_bytes()[512:])
    (inner_index_path,) = package_directory.rglob("inner*.nbi")
    os.truncate(inner_index_path, 0)
    assert run_kernel(package_directory) == Result(2, was_compiled=True)


def test_installed_cache_is_reused_from_another_cache_directory(package_directory, tmp_path):
    run_kernel(package_directory)
    result = run_kernel(package_directory, NUMBA_CACHE_DIR=tmp_path / "service")
    assert result == Result(2, was_compiled=False)


def test_read_only_installation_uses_the_user_cache(package_directory, tmp_path):
    make_unwritable(package_directory / "__pycache__")
    run_kernel(package_directory)
    assert len(list((tmp_path / "cache").rglob("*.nbi"))) == 2


def test_temporary_directory_is_used_if_no_other_is_writable(package_directory, tmp_path):
    make_unwritable(package_directory / "__pycache__")
    cache_home = make_unwritable(tmp_path / "cache")
    run_kernel(package_directory, XDG_CACHE_HOME=cache_home)
    assert run_kernel(package_directory, XDG_CACHE_HOME=cache_home) == Result(2, was_compiled=False)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


def test_kernels_run_if_no_directory_has_space(package_directory):
    assert run_kernel(package_directory, limit_file_size) == Result(2, was_compiled=True)


def test_cache_is_read_in_place_if_no_directory_has_space(package_directory):
    run_kernel(package_directory)
    assert run_kernel(package_directory, limit_file_size) == Result(2, was_compiled=False)


def test_host_program_keeps_its_own_cache_locators(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "InTreeCacheLocator")
    kernel(lambda: None)
    assert numba.config.CACHE_LOCATOR_CLASSES == "InTreeCacheLocator"
