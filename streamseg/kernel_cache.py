"""Chooses the directory in which Numba caches the compiled kernels.

Numba's default location does not suit this package, for three reasons:

- It is invalidated only by the file that defines a kernel, although the machine code also holds
  the subroutines and constants that the kernel imports. Here the directory's name is a digest of
  all of the engine's source, so a change to any of it selects a new directory.
- It must be writable. Here a read-only cache, as `streamseg warm-up` leaves in an image, is copied
  to the first writable directory, or read in place if there is none.
- A file that a power failure corrupted makes every later start fail. Here such files are removed.

Numba takes the directory from `KernelCacheLocator`, through its NUMBA_CACHE_LOCATOR_CLASSES option.
"""

import hashlib
import os
import pickletools
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import llvmlite.binding
import numba

PACKAGE_DIRECTORY = Path(__file__).parent
#: Numba raises if it cannot save a kernel, so a directory must have space for all of them.
REQUIRED_FREE_BYTES = 4 << 20


class KernelCacheLocator:
    """Tells Numba where one kernel is cached. Numba defines the names of the methods."""

    def __init__(self, source_path: str, directory: Path | None) -> None:
        # Numba reads this attribute when it warns about a kernel that it cannot cache.
        self._py_file = source_path
        self._directory = directory

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self:
        """Return the locator of `function`, which is defined in the file `source_path`."""
        return cls(source_path, find_kernel_directory(function))

    def get_cache_path(self) -> str:
        """Return the directory that holds the kernel's files."""
        return str(self._directory)

    def ensure_cache_path(self) -> None:
        """Create the directory again if it has been removed since this process started."""
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        """Return a digest of the defining file, which may lie outside the engine."""
        return _compute_digest(Path(self._py_file).read_bytes())

    def get_disambiguator(self) -> str:
        """Return the name of the defining package, since module names may repeat."""
        return Path(self._py_file).parent.name


def get_cache_directories() -> list[Path]:
    """Return the directories that can keep compiled kernels between runs, the preferred first."""
    package_cache = PACKAGE_DIRECTORY / "__pycache__"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, _get_installation_name()), package_cache]
    # Unlike Path's, this `expanduser` does not raise for a user who has no home directory.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if user_cache.is_absolute():
        return [package_cache, user_cache / _get_installation_name()]
    return [package_cache]


def find_kernel_directory(function: Callable[..., Any]) -> Path | None:
    """Return the writable directory, or else one that holds `function` compiled, or else None."""
    if writable_directory := prepare_writable_directory():
        return writable_directory
    index_pattern = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}-*.nbi"
    for directory in _get_version_directories():
        if any(map(_is_complete, directory.glob(index_pattern))):
            return directory
    return None


@cache
def prepare_writable_directory() -> Path | None:
    """Return a writable directory for this version's kernels, holding any that are compiled.

    Returns:
        A subdirectory of one of `get_cache_directories()` or, if none of them is writable, of a
        private temporary directory. None if nothing is writable.
    """
    for parent in _iterate_candidate_directories():
        directory = parent / _compute_version_name()
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            _remove_other_versions(parent)
            # Unlike the file system's free space, this also detects quotas and size limits.
            with tempfile.TemporaryFile(dir=directory) as probe:
                os.posix_fallocate(probe.fileno(), 0, REQUIRED_FREE_BYTES)
            for source in _get_version_directories():
                _copy_missing_kernels(source, directory)
            for path in directory.glob("*.nb[ci]"):
                if not _is_complete(path):
                    path.unlink(missing_ok=True)
            return directory
    return None


def _get_version_directories() -> list[Path]:
    return [parent / _compute_version_name() for parent in get_cache_directories()]


def _iterate_candidate_directories() -> Iterator[Path]:
    yield from get_cache_directories()
    # A container with a read-only root file system usually still has /dev/shm.
    for shared_directory in (os.environ.get("TMPDIR") or "/tmp", "/dev/shm"):
        directory = Path(shared_directory, f"{_get_installation_name()}-{os.getuid()}")
        with suppress(OSError):
            directory.mkdir(mode=0o700, exist_ok=True)
            status = directory.lstat()
            # The cache is executable code, so no other user may be able to write it.
            if status.st_uid == os.getuid() and not status.st_mode & 0o077:
                yield directory


def _remove_other_versions(parent: Path) -> None:
    """Remove the kernels of other source code, but not those for other processors."""
    source_prefix = _compute_version_name().rpartition("-")[0]
    for directory in parent.glob("kernels-*"):
        if not directory.name.startswith(source_prefix):
            shutil.rmtree(directory, ignore_errors=True)


def _copy_missing_kernels(source: Path, destination: Path) -> None:
    """Copy each kernel's data files, and then its index, so that concurrent readers are safe."""
    for index_path in source.glob("*.nbi"):
        if (destination / index_path.name).exists():
            continue
        with suppress(OSError), tempfile.TemporaryDirectory(dir=destination) as staging_directory:
            for path in [*source.glob(f"{index_path.stem}.*.nbc"), index_path]:
                staged_path = shutil.copyfile(path, Path(staging_directory, path.name))
                staged_path.replace(destination / path.name)


def _is_complete(path: Path) -> bool:
    """Return whether one of Numba's files consists of well-formed pickles. None is executed."""
    try:
        with path.open("rb") as file:
            deque(pickletools.genops(file), maxlen=0)
            while file.peek(1):
                deque(pickletools.genops(file), maxlen=0)
    except OSError, ValueError:
        return False
    return True


def _get_installation_name() -> str:
    """Return a name unique to this installation, so that others do not evict its kernels."""
    return f"streamseg-{_compute_digest(os.fsencode(PACKAGE_DIRECTORY))}"


@cache
def _compute_version_name() -> str:
    return f"kernels-{_compute_engine_digest()}-{_compute_platform_digest()}"


def _compute_engine_digest() -> str:
    paths = sorted((PACKAGE_DIRECTORY / "engine").rglob("*.py"))
    return _compute_digest(b"\0".join(path.read_bytes() for path in paths))


def _compute_platform_digest() -> str:
    """Identify the compiler and its target, so that hosts can share a cache directory."""
    cpu_name = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    cpu_features = numba.config.CPU_FEATURES
    if cpu_features is None:
        cpu_features = llvmlite.binding.get_host_cpu_features().flatten()
    platform = (sys.implementation.cache_tag, numba.__version__, cpu_name, cpu_features)
    return _compute_digest(repr(platform).encode())


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
