"""Atomic file output: a reader finds the old file or the new one, never a partial one.

Content is written to a temporary file beside the target, which is then renamed. The writer holds
a lock on its temporary file, so an unlocked one was left by a killed process and can be removed.
"""

import errno
import fcntl
import filecmp
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamseg.errors import OutputError

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
TEMPORARY_PREFIX = ".draft-"
_TEMPORARY_NAME_PATTERN = re.compile(re.escape(TEMPORARY_PREFIX) + r"[0-9a-f]{12}(\.\w+)?")


class DiskFullError(OutputError):
    """A write exceeded the free space, a quota or a size limit, so later writes would fail too."""


def reject_existing_path(path: Path) -> None:
    """Raise `OutputError` if `path` exists, even as a dangling symbolic link."""
    if os.path.lexists(path):
        raise OutputError(f"{path} already exists and was not overwritten; --overwrite replaces it")


def reject_input_overwrite(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise `OutputError` if an output is an input under any name, such as a link or /dev/stdin."""
    input_ids = {_get_file_id(path) for path in input_paths} - {None}
    for output_path in output_paths:
        if _get_file_id(output_path) in input_ids:
            raise OutputError(
                f"{output_path} is one of the recordings or other inputs; choose another output"
            )


@contextmanager
def translate_disk_full(output_name: Path | str) -> Iterator[None]:
    """Name the output in a disk-full error, since the `OSError` of a failed write has no filename.

    Raises:
        DiskFullError: if the block raises an `OSError` with one of `DISK_FULL_ERRNOS`.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        raise DiskFullError(f"{output_name} cannot be written: {error.strerror}") from None


@contextmanager
def write_atomically(
    path: Path, *, overwrite: bool, accept_identical: bool = False
) -> Iterator[Path]:
    """Yield a temporary file's path, and rename that file to `path` if the block succeeds.

    Args:
        path: the target. Missing parent directories are created.
        overwrite: whether to replace an existing file. Its permissions are preserved.
        accept_identical: whether to succeed, and leave `path` untouched, if it already has the
            content that the block wrote.

    Yields:
        The path of an empty file in the same directory, with the same suffix.

    Raises:
        OutputError: if `path` cannot be written, is not a regular file, or must not be replaced.
    """
    if path.exists() and not path.is_file():
        raise OutputError(f"{path} is not a regular file; choose another name")
    if not (overwrite or accept_identical):
        reject_existing_path(path)
    with _create_temporary_file(path) as temporary_path, translate_disk_full(path):
        yield temporary_path
        if accept_identical and path.exists() and filecmp.cmp(temporary_path, path, shallow=False):
            return
        with temporary_path.open("rb") as temporary_file:
            os.fsync(temporary_file.fileno())
        if not overwrite:
            # The block may have run for hours, during which another process can create `path`.
            reject_existing_path(path)
        elif path.exists():
            _copy_permissions(path, temporary_path)
        temporary_path.replace(path)


def remove_abandoned_temporary_files(directories: Iterable[Path]) -> None:
    """Remove the temporary files of `write_atomically` that no running process has locked."""
    for directory in set(directories):
        for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
            if _TEMPORARY_NAME_PATTERN.fullmatch(path.name):
                with suppress(OSError), path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of a regular file, or None for any other path."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def _create_temporary_file(target_path: Path) -> Iterator[Path]:
    """Create and lock an empty file beside `target_path`, and remove it unless it is renamed."""
    path = target_path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}{target_path.suffix}")
    try:
        with translate_disk_full(target_path):
            target_path.parent.mkdir(parents=True, exist_ok=True)
            # The file to be replaced may be private.
            mode = 0o600 if target_path.exists() else 0o666
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise OutputError(f"{target_path} cannot be written: {error.strerror}") from None
    try:
        # Some file systems do not support locks.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield path
    finally:
        os.close(descriptor)
        path.unlink(missing_ok=True)


def _copy_permissions(source_path: Path, target_path: Path) -> None:
    """Copy the group and the owner where permitted, then the mode and any access control list."""
    with suppress(OSError):
        source_status = source_path.stat()
        os.chown(target_path, -1, source_status.st_gid)
        os.chown(target_path, source_status.st_uid, -1)
    shutil.copystat(source_path, target_path)
    # `copystat` also copies the modification time.
    os.utime(target_path)
