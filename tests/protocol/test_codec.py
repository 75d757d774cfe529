"""The structural limits and the error messages that all message types share."""

import msgpack
import pytest

from streamseg.protocol import codec

LIMITS = codec.ContainerLimits(array_length=2, map_length=3)


def build_nested_body(depth):
    """Build a map with one field that contains `depth - 1` nested arrays."""
    return b"\x81\xa1a" + b"\x91" * (depth - 1) + b"\0"


def test_nesting_at_the_limit_is_accepted():
    assert list(codec.decode_map(build_nested_body(codec.MAX_DEPTH))) == ["a"]


@pytest.mark.parametrize("depth", [codec.MAX_DEPTH + 1, 1_000_000])
def test_nesting_beyond_the_limit_is_refused(depth):
    with pytest.raises(codec.InvalidMessageError, match="one msgpack map"):
        codec.decode_map(build_nested_body(depth))


@pytest.mark.parametrize(
    "body",
    [b"\x81\xa1a\xdd\xff\xff\xff\xff", b"\x80\x80", b"\x81\xa1a\xa1\xff", b"\x81\x80\0"],
    ids=["oversized array header", "trailing data", "invalid UTF-8", "map as key"],
)
def test_malformed_body_is_refused(body):
    with pytest.raises(codec.InvalidMessageError, match=f"not <{len(body)} bytes>"):
        codec.decode_map(body)


def test_containers_at_the_limits_are_accepted():
    fields = {"a": [1, 2], "b": dict.fromkeys("xyz"), "c": 0}
    assert codec.decode_map(msgpack.packb(fields), LIMITS) == fields


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"a": [[1, 2, 3]]}, "array's length must be at most 2, not 3"),
        (dict.fromkeys("abcd"), "map's length must be at most 3, not 4"),
        ({"a": dict.fromkeys("abcd")}, "map's length must be at most 3, not 4"),
        ({7: 0}, "key must be text or binary, not 7"),
        ({"a": {7: 0}}, "key must be text or binary, not 7"),
    ],
)
def test_invalid_container_is_refused(fields, reason):
    with pytest.raises(codec.InvalidMessageError, match=reason):
        codec.decode_map(msgpack.packb(fields), LIMITS)


def test_field_with_a_binary_key_is_ignored():
    assert codec.decode_map(msgpack.packb({b"a": 1, "b": 2})) == {"b": 2}


@pytest.mark.parametrize(
    "value",
    ["\x1b[2J\n" * 1000, [["x" * 1000] * 100] * 100, {str(key) * 99: "\n" for key in range(99)}],
    ids=["text", "array", "map"],
)
def test_formatted_value_is_short_and_printable(value):
    text = codec.format_value(value)
    assert text.isprintable()
    assert len(text) < 400


def test_formatted_bytes_omit_their_content():
    assert codec.format_value(b"audio") == "<5 bytes>"
