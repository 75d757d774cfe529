"""Atomic file output."""

import pytest

from streamseg.errors import OutputError
from streamseg.files import remove_abandoned_temporary_files, write_atomically


def test_failed_block_leaves_only_the_original_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(RuntimeError), write_atomically(path, overwrite=True) as temporary_path:  # noqa: PT012
        temporary_path.write_text("new")
        raise RuntimeError
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_file_created_during_the_block_is_not_replaced(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(OutputError, match=r"a\.txt"), write_atomically(path, overwrite=False):
        path.write_text("concurrent")
    assert path.read_text() == "concurrent"


def test_temporary_file_of_a_running_writer_is_not_removed(tmp_path):
    with write_atomically(tmp_path / "a.csv", overwrite=False) as temporary_path:
        remove_abandoned_temporary_files([tmp_path])
        assert temporary_path.exists()


def test_file_with_only_the_temporary_prefix_is_not_removed(tmp_path):
    path = tmp_path / ".draft-notes.txt"
    path.touch()
    remove_abandoned_temporary_files([tmp_path])
    assert path.exists()
