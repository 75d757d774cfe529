"""Reading TIMIT and RTTM files."""

import pytest

from streamseg.annotations.readers import find_label_files, read_labels
from streamseg.errors import LabelError


def test_reads_timit_with_uppercase_names_a_bom_and_crlf(tmp_path):
    (tmp_path / "SA1.PHN").write_bytes(b"\xef\xbb\xbf0 1600 h#\r\n1600 3200 sh\r\n\r\n")
    (tmp_path / "SA1.WRD").write_text("1600 3200 she\n")
    labels = read_labels(find_label_files(tmp_path / "SA1.WAV"))
    assert labels == {"phone": [(0.1, 0.2, "sh")], "word": [(0.1, 0.2, "she")]}


def test_rttm_comments_and_turns_of_other_recordings_are_ignored(tmp_path):
    path = tmp_path / "a.rttm"
    path.write_text(";; note\nSPEAKER a 1 1 2.0 <NA> <NA> A\nSPEAKER b 1 5 2.0 <NA> <NA> A")
    assert read_labels([path]) == {"speech": [(1, 3, "speech")]}


@pytest.mark.parametrize(
    ("filename", "text", "expected_message"),
    [
        ("a.phn", "0 10 a\n0.1 0.2 b", "line 2 is '0.1 0.2 b'"),
        ("a.wrd", "", "empty"),
        ("a.rttm", "SPEAKER a 1", "line 1 is 'SPEAKER a 1'"),
        ("a.rttm", "start end speaker of this turn", "line 1"),
    ],
)
def test_malformed_file_error_names_the_file_and_the_cause(
    tmp_path, filename, text, expected_message
):
    (tmp_path / filename).write_text(text)
    with pytest.raises(LabelError, match=f"{filename}: .*{expected_message}"):
        read_labels([tmp_path / filename])


def test_line_count_over_the_limit_is_rejected(tmp_path):
    path = tmp_path / "a.wrd"
    path.write_text("0 0 a\n" * 1_000_001)
    with pytest.raises(LabelError, match="1,000,001 exceeds the limit of"):
        read_labels([path])
