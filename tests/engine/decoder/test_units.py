import pytest

from tests.engine.decoder.support import PARAMETERS, decode_scene, get_edges

unit_tiers = pytest.mark.parametrize("tier", ["word", "phone"])


def test_candidates_in_silence_give_no_boundaries():
    assert decode_scene(300, [], phones={50: 0.9}, words={50: 0.9}) == []


def test_phone_candidates_above_the_threshold_become_boundaries():
    boundaries = decode_scene(300, [(50, 150)], phones={50: 0.9, 70: 0.9, 90: 0.2, 150: 0.9})
    assert get_edges(boundaries, "phone") == [("start", 50), ("both", 70), ("end", 150)]


def test_word_candidates_above_the_threshold_become_boundaries():
    boundaries = decode_scene(300, [(50, 150)], words={50: 0.9, 80: 0.2, 110: 0.9, 150: 0.9})
    assert get_edges(boundaries, "word") == [("start", 50), ("both", 110), ("end", 150)]


@pytest.mark.parametrize(("position", "expected"), [(101.5, 100), (98.5, 100), (103, 103)])
def test_word_edge_snaps_to_a_nearby_phone_boundary(position, expected):
    boundaries = decode_scene(300, [(50, 150)], phones={100: 0.9}, words={position: 0.9})
    assert get_edges(boundaries, "word")[1] == ("both", expected)


@unit_tiers
def test_edges_are_forced_where_speech_has_no_candidates(tier):
    expected = [("start", pytest.approx(50, abs=2)), ("end", pytest.approx(150, abs=2))]
    assert get_edges(decode_scene(300, [(50, 150)]), tier) == expected


def test_forced_edges_have_the_forced_score():
    boundaries = decode_scene(300, [(50, 150)], tiers=["word", "phone"])
    assert {boundary.score for boundary in boundaries} == {PARAMETERS.forced_score}


@pytest.mark.parametrize("hangover", [0.05, 0.2, 0.4])
def test_words_do_not_span_a_pause_whatever_the_hangover(hangover):
    boundaries = decode_scene(400, [(50, 150), (180, 250)], speech={"hangover": hangover})
    assert [edge for edge, _ in get_edges(boundaries, "word")] == ["start", "end"] * 2


@pytest.mark.parametrize(
    ("voting", "positions"), [("hard", [80]), ("soft", [80, 100]), ("any", [80, 100, 120])]
)
def test_voting_rule_selects_the_word_candidates(voting, positions):
    words = {80: (0.9, 0.9, 0.1), 100: (0.9, 0.4, 0.4), 120: (0.1, 0.1, 0.6)}
    boundaries = decode_scene(300, [(50, 150)], words=words, word={"voting": voting})
    assert get_edges(boundaries, "word")[1:-1] == [("both", position) for position in positions]


@unit_tiers
def test_end_of_stream_closes_the_open_unit(tier):
    last_edge = get_edges(decode_scene(100, [(50, 100)]), tier)[-1]
    assert last_edge == ("end", pytest.approx(99, abs=1))
