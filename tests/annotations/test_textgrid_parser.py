"""Reading TextGrids that Praat saved, and malformed ones."""

import codecs

import parselmouth
import pytest
from parselmouth.praat import call

from streamseg.annotations.intervals import Interval
from streamseg.annotations.readers import read_labels
from streamseg.errors import LabelError

WORD_LABEL = 'say "é"\n2'
#: In the short format, up to the tier count.
HEADER = '"ooTextFile" "TextGrid" 0 1 <exists>'


def save_textgrid(directory, tier_names="words phones", praat_command="Save as text file"):
    """Save two interval tiers and a point tier with Praat, and return the file's path."""
    path = directory / "a.TextGrid"
    textgrid = call("Create TextGrid", 0, 1, f"{tier_names} bell", "bell")
    call(textgrid, "Insert point", 3, 0.5, "ding")
    for tier_number, label in ((1, WORD_LABEL), (2, "s")):
        call(textgrid, "Insert boundary", tier_number, 6.25e-05)
        call(textgrid, "Insert boundary", tier_number, 0.5)
        call(textgrid, "Set interval text", tier_number, 2, label)
    call(textgrid, praat_command, str(path))
    assert isinstance(parselmouth.read(str(path)), parselmouth.TextGrid)
    return path


@pytest.mark.parametrize("praat_command", ["Save as text file", "Save as short text file"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_every_text_format_encoding_and_newline(tmp_path, praat_command, encoding, newline):
    path = save_textgrid(tmp_path, "Word Phonetic", praat_command)
    content = path.read_bytes()
    text = content.decode("utf-16" if content.startswith(codecs.BOM_UTF16_BE) else "utf-8")
    path.write_text(text, encoding, newline=newline)
    assert read_labels([path]) == {
        "word": [Interval(6.25e-05, 0.5, WORD_LABEL)],
        "phone": [Interval(6.25e-05, 0.5, "s")],
    }


def test_unrecognized_tier_names_are_listed_in_the_error(tmp_path):
    with pytest.raises(LabelError, match=r"'Mary', 'John'.*--word-tier"):
        read_labels([save_textgrid(tmp_path, "Mary John")])


def test_explicit_tier_name_selects_an_unrecognized_tier(tmp_path):
    labels = read_labels([save_textgrid(tmp_path, "Mary John")], {"phone": "John"})
    assert labels["phone"][0].label == "s"


def test_absent_explicit_tier_name_is_rejected(tmp_path):
    with pytest.raises(LabelError, match=r"'Anna'.*--phone-tier.*'Mary', 'John'"):
        read_labels([save_textgrid(tmp_path, "Mary John")], {"phone": "Anna"})


def test_ambiguous_tier_names_are_rejected(tmp_path):
    with pytest.raises(LabelError, match=r"2 tiers .*'A_words', 'B_words'.*--word-tier"):
        read_labels([save_textgrid(tmp_path, "A_words B_words")])


def test_binary_format_is_rejected_with_a_remedy(tmp_path):
    with pytest.raises(LabelError, match=r"binary.*Save as text file"):
        read_labels([save_textgrid(tmp_path, praat_command="Save as binary file")])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("\n", "the file is empty"),
        ("hello", "'hello' is not a TextGrid"),
        (f'{HEADER} 1 "IntervalTier" "words" 0 1 1 0 0.5 "a" 0.5 1 "b"', "unexpected value '0.5'"),
        (f"{HEADER} 2", "truncated"),
        (f'{HEADER} 1 "IntervalTier" "words" 0 1 1000001', "the limit of 1,000,000"),
    ],
    ids=["empty", "no header", "undeclared entry", "truncated", "too many entries"],
)
def test_invalid_textgrid_error_names_the_file_and_the_cause(tmp_path, text, expected_message):
    path = tmp_path / "a.TextGrid"
    path.write_text(text)
    with pytest.raises(LabelError, match=f"a.TextGrid: .*{expected_message}"):
        read_labels([path])
