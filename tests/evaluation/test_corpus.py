"""An RTTM beside a recording must identify that recording."""

import pytest

from streamseg.errors import LabelError
from streamseg.evaluation.corpus import load_reference_labels


@pytest.mark.parametrize("file_id", ["a_b", "audio/a_b.wav", "<NA>"])
def test_rttm_file_field_may_be_the_stem_the_path_or_null(tmp_path, file_id):
    (tmp_path / "a b.rttm").write_text(f"SPEAKER {file_id} 1 1 2 <NA> <NA> A")
    assert load_reference_labels(tmp_path / "a b.wav") == {"speech": [(1, 3, "speech")]}


def test_rttm_of_another_recording_is_rejected(tmp_path):
    (tmp_path / "a b.rttm").write_text("SPEAKER other 1 1 2 <NA> <NA> A")
    with pytest.raises(LabelError, match="'other'"):
        load_reference_labels(tmp_path / "a b.wav")
