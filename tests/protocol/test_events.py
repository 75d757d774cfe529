"""The wire format of events, checked against msgpack as an independent implementation."""

import math
from dataclasses import replace

import msgpack
import numpy as np
import pytest

from streamseg.errors import EndpointError
from streamseg.events import Audio, BoundaryEvent, Gap, Idle
from streamseg.protocol.events import convert_to_dict, decode_message, encode_message
from tests.protocol.messages import ADDRESS, build_status

BOUNDARY = BoundaryEvent("word", "start", 8000, 0.5, 0.75, **ADDRESS)
STATUS = build_status()
MESSAGES = [
    BOUNDARY,
    STATUS,
    Gap(start=0, end=2**33, reason="", **ADDRESS),
    Audio(sample=0, sample_rate=8000, pcm=b"\0\0", **ADDRESS),
    Idle(**ADDRESS),
]

for_each_message = pytest.mark.parametrize("message", MESSAGES, ids=lambda message: message.type)


def decode_with_fields(message, **overrides):
    return decode_message(msgpack.packb(convert_to_dict(message) | overrides))


def decode_without_fields(message, *names):
    fields = {name: value for name, value in convert_to_dict(message).items() if name not in names}
    return decode_message(msgpack.packb(fields))


def list_invalid_values(name, valid_value):
    values = [None, [1], {"word": "1"}, math.nan, math.inf, b"odd"]
    values.append(7 if type(valid_value) is str else "7")
    if type(valid_value) is int:
        values += [-1, 0.5, True]
    if name in ("tier", "edge", "state", "signal"):
        values.append("other")
    if name == "pcm":
        values.append("AAAAAAAA")  # Valid Base64 for an even number of bytes.
    return values


def test_boundary_frames_match_the_specification():
    expected_fields = {
        "v": 1,
        "type": "boundary",
        **ADDRESS,
        "tier": "word",
        "edge": "start",
        "sample": 8000,
        "time": 0.5,
        "score": 0.75,
        "label": "",
    }
    assert encode_message(BOUNDARY) == (b"boundary/word/a/", msgpack.packb(expected_fields))


@for_each_message
def test_body_is_identical_to_that_of_msgpack(message):
    assert encode_message(message)[1] == msgpack.packb(convert_to_dict(message))


def test_numpy_float_is_encoded_as_a_float():
    assert encode_message(replace(BOUNDARY, score=np.float64(0.75))) == encode_message(BOUNDARY)


@for_each_message
def test_message_round_trips(message):
    assert decode_message(encode_message(message)[1]) == message


@for_each_message
@pytest.mark.parametrize("value", [1, [1]])
def test_unknown_field_is_ignored(message, value):
    assert decode_with_fields(message, added=value) == message


@for_each_message
def test_unknown_type_decodes_to_none(message):
    assert decode_with_fields(message, type="added") is None


def test_unknown_tier_is_a_valid_map_key():
    assert decode_with_fields(STATUS, watermarks={"mora": 5}).watermarks == {"mora": 5}


def test_fields_that_earlier_releases_omit_have_defaults():
    assert decode_without_fields(BOUNDARY, "label") == BOUNDARY
    assert decode_without_fields(STATUS, "accepts", "call") == STATUS


def test_integer_in_a_float_field_stays_an_integer():
    assert type(decode_with_fields(STATUS, lag=0).lag) is int


@for_each_message
def test_other_protocol_version_is_refused(message):
    with pytest.raises(EndpointError, match="protocol 2"):
        decode_with_fields(message, v=2)


@for_each_message
def test_invalid_field_is_refused_by_name(message):
    for name, valid_value in convert_to_dict(message).items():
        for invalid_value in list_invalid_values(name, valid_value):
            with pytest.raises(EndpointError, match=rf"\b{name}( must be|=)|protocol -1"):
                decode_with_fields(message, **{name: invalid_value})


def test_refusal_includes_the_value():
    with pytest.raises(EndpointError, match=r"seq must be .*, not -7;"):
        decode_with_fields(BOUNDARY, seq=-7)


def test_missing_field_is_refused_by_name():
    with pytest.raises(EndpointError, match="no 'score'"):
        decode_without_fields(BOUNDARY, "score")


@pytest.mark.parametrize("body", [b"", b"\xc1", b"\x01", b"\x90", b"\x80", b"\xa1v", b"text"])
def test_foreign_message_is_refused(body):
    with pytest.raises(EndpointError, match="not a streamseg message"):
        decode_message(body)
