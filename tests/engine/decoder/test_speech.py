import pytest

from tests.engine.decoder.support import decode_scene, get_edges


def test_utterance_is_padded_on_both_sides():
    boundaries = decode_scene(300, [(50, 150)])
    assert get_edges(boundaries, "speech") == [("start", 45), ("end", 155)]


@pytest.mark.parametrize(("hangover", "utterance_count"), [(0.05, 2), (0.2, 2), (0.4, 1)])
def test_only_a_pause_as_long_as_the_hangover_ends_an_utterance(hangover, utterance_count):
    boundaries = decode_scene(400, [(50, 150), (180, 250)], speech={"hangover": hangover})
    assert len(get_edges(boundaries, "speech")) == 2 * utterance_count


def test_utterance_is_split_at_max_length():
    boundaries = decode_scene(500, [(50, 350)], speech={"max_length": 2})
    assert get_edges(boundaries, "speech") == [("start", 45), ("both", 245), ("end", 355)]


def test_utterance_near_max_length_is_split_at_a_word():
    words = {100: 0.9, 210: 0.9}
    boundaries = decode_scene(500, [(50, 350)], words=words, speech={"max_length": 2})
    assert get_edges(boundaries, "speech") == [("start", 45), ("both", 210), ("end", 355)]


def test_end_of_stream_ends_the_utterance_after_its_units():
    last_boundary = decode_scene(100, [(50, 100)], speech={"hangover": 2})[-1]
    assert get_edges([last_boundary], "speech") == [("end", 100)]
