"""Finding recordings, and naming their outputs."""

from pathlib import Path

import pytest

from streamseg.batch.discovery import find_recordings

pytestmark = pytest.mark.usefixtures("workspace")


def test_output_names_are_unique():
    for name in ("a.mp3", "a.mp3.wav", "b.m4b", "c.3GP"):
        Path("in", name).touch()
    names = {str(recording.name) for recording in find_recordings([Path("in")])}
    assert len(names) == 5
    assert {"a", "b", "c"} < names


def test_recording_given_under_two_paths_is_found_once():
    assert len(find_recordings([Path("in/a.wav"), Path("in/a.wav").absolute()])) == 1


def test_saved_clips_and_unknown_files_are_excluded_and_counted(caplog):
    Path("in/clips/a").mkdir(parents=True)
    for name in ("clips/talk.wav", "clips/a/word-00001.wav", "b.xyz", "a.TextGrid"):
        Path("in", name).touch()
    recordings = find_recordings([Path("in")], clip_directory=Path("in/clips"))
    assert [str(recording.name) for recording in recordings] == ["a", "clips/talk"]
    assert "excluded: 1 .xyz, 1 saved as clips;" in caplog.text
