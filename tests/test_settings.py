import pytest

from streamseg import StreamsegError, preset_settings


def test_later_layers_override_earlier_ones_key_by_key():
    first_layer = {"word": {"threshold": 0.2, "voting": "any"}}
    word = preset_settings("low-latency", first_layer, {"word": {"threshold": 0.6}}).word
    assert (word.lookahead, word.voting, word.threshold) == (0.1, "any", 0.6)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"word": {"treshold": 0.5}}, "'word.treshold'; did you mean 'threshold'"),
        ({"word": {"voting": "sof"}}, "word.voting cannot be 'sof'; did you mean 'soft'"),
        ({"word": {"voting": "majority"}}, "cannot be 'majority'; expected one of: .*hard"),
        ({"word": {"threshold": 2}}, "word.threshold cannot be 2; it should be less than 1"),
        ({"word": 1}, "word cannot be 1; it should be a table"),
        ({"word": {"lookahead": 0.1}}, "word.lookahead=0.1 must exceed phone.lookahead=0.12"),
        ({"accurate": {"hop": 8.0}}, "accurate: hop=8.0 plus lookahead=0.8 .* window=8.0"),
    ],
)
def test_invalid_setting_is_named_with_its_value(layer, message):
    with pytest.raises(StreamsegError, match=message):
        preset_settings("default", layer)
