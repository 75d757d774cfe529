"""Finding a recording's label files, and the validation that all formats share."""

import pytest

from streamseg.annotations.readers import find_label_files, read_labels
from streamseg.errors import LabelError


@pytest.mark.parametrize(
    ("filenames", "expected"),
    [
        (["a.wav", "A.wav", "a.wrd", "A.wrd", "A.phn"], ["a.wrd"]),
        (["a.wav", "A.wav", "A.wrd"], []),
        (["a.wav", "A.WRD", "A.TXT"], ["A.WRD"]),
        (["a.wav", "a.mp3", "a.phn", "a.wav.wrd"], ["a.wav.wrd"]),
        (["a.wav", "A.wav", "A.wav.wrd", "a.wrd"], ["a.wrd"]),
    ],
)
def test_label_files_of_other_recordings_are_excluded(tmp_path, filenames, expected):
    for filename in filenames:
        (tmp_path / filename).touch()
    assert [path.name for path in find_label_files(tmp_path / "a.wav")] == expected


def test_two_label_files_of_the_same_format_are_rejected(tmp_path):
    (tmp_path / "a.wrd").touch()
    (tmp_path / "a.WRD").touch()
    with pytest.raises(LabelError, match=r"a\.WRD and .*a\.wrd.*keep one"):
        find_label_files(tmp_path / "a.wav")


def test_interval_that_ends_before_it_starts_is_rejected(tmp_path):
    path = tmp_path / "a.phn"
    path.write_text("20 10 a")
    with pytest.raises(LabelError, match=r"a\.phn: .*start=0\.00125.*end=0\.000625"):
        read_labels([path])


def test_file_size_over_the_limit_is_rejected(tmp_path):
    path = tmp_path / "infinite.TextGrid"
    path.symlink_to("/dev/zero")
    with pytest.raises(LabelError, match="128 MB"):
        read_labels([path])
