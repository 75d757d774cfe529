"""Reading of text files, and escaping of untrusted text."""

import pytest

from streamseg import text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_read_text_detects_the_encoding_and_normalizes_line_endings(tmp_path, encoding):
    path = tmp_path / "labels.txt"
    path.write_bytes("café\r\nend\r".encode(encoding))
    assert text.read_text(path, limit=1000) == "café\nend\n"


def test_read_text_refuses_a_file_over_the_limit(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text("x" * 1001)
    with pytest.raises(ValueError, match=r"limit of 0\.001 MB"):
        text.read_text(path, limit=1000)


def test_control_characters_are_escaped():
    assert text.escape_control_characters("é\x1b[2J\n") == r"é\x1b[2J\n"


@pytest.mark.parametrize(("path", "expected"), [("=a.wav", "./=a.wav"), ("a.wav", "a.wav")])
def test_only_a_path_that_looks_like_a_formula_is_prefixed(path, expected):
    assert text.escape_spreadsheet_path(path) == expected


@pytest.mark.parametrize(("cell", "expected"), [(" @sum", "' @sum"), ("sum", "sum")])
def test_only_text_that_looks_like_a_formula_is_prefixed(cell, expected):
    assert text.escape_spreadsheet_text(cell) == expected
