"""The wire format of calls, checked against msgpack as an independent implementation."""

import msgpack
import pytest

from streamseg import RefusedError
from streamseg.protocol import ingest

HEADER = ingest.CallHeader("call", "t", 8000, "s16le")
CLOSE_FIELDS = {"v": 1, "type": "close", "sample": 160, **HEADER._asdict()}
AUDIO_FIELDS = CLOSE_FIELDS | {"type": "audio", "payload": b"\1\2"}


@pytest.mark.parametrize(("payload", "fields"), [(b"\1\2", AUDIO_FIELDS), (None, CLOSE_FIELDS)])
def test_request_is_identical_to_that_of_msgpack(payload, fields):
    assert ingest.encode_request(HEADER, 160, payload) == msgpack.packb(fields)


@pytest.mark.parametrize("payload", [None, b"", bytes(ingest.MAX_PAYLOAD_BYTES)], ids=type)
def test_request_round_trips(payload):
    body = ingest.encode_request(HEADER, 2**48 - 1, payload)
    assert ingest.decode_request(body) == (HEADER, 2**48 - 1, payload)


def test_unknown_request_field_is_ignored():
    body = msgpack.packb(AUDIO_FIELDS | {"added": [1]})
    assert ingest.decode_request(body) == (HEADER, 160, b"\1\2")


def test_payload_of_a_close_request_is_ignored():
    body = msgpack.packb(CLOSE_FIELDS | {"payload": "text"})
    assert ingest.decode_request(body) == (HEADER, 160, None)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"v": 2}, "protocol 1, not v=2"),
        ({"type": "video"}, "type must be .*, not 'video'"),
        ({"stream": [1]}, r"stream must be text, not \[1\]"),
        ({"sample": -1}, "sample must be .*, not -1"),
        ({"sample": True}, "sample must be .*, not True"),
        ({"sample": 2**48}, f"sample must be .*, not {2**48}"),
        ({"payload": "AAAAAAAA"}, "payload must be binary, not 'AAAAAAAA'"),
        ({"payload": bytes(3)}, "payload must be whole samples .*, not <3 bytes>"),
        ({"payload": bytes(32_770)}, "payload must be at most 32768 bytes, not <32770 bytes>"),
        ({"added": [0] * 17}, "length must be at most 16, not 17"),
        ({"added": {str(key): 0 for key in range(65)}}, "length must be at most 64, not 65"),
    ],
)
def test_invalid_request_is_refused_with_its_field_and_value(overrides, reason):
    with pytest.raises(RefusedError, match=reason):
        ingest.decode_request(msgpack.packb(AUDIO_FIELDS | overrides))


@pytest.mark.parametrize("missing_name", AUDIO_FIELDS)
def test_missing_request_field_is_refused_by_name(missing_name):
    fields = {name: value for name, value in AUDIO_FIELDS.items() if name != missing_name}
    with pytest.raises(RefusedError, match=rf"no '{missing_name}'|^{missing_name} must be"):
        ingest.decode_request(msgpack.packb(fields))


@pytest.mark.parametrize(
    ("name", "value", "formatted_value"),
    [
        ("stream", "", "''"),
        ("stream", "a/b", "'a/b'"),
        ("stream", "\x1b[2J", r"'\\x1b\[2J'"),
        ("stream", "x" * 256, r"'x{1,20}\.\.\.x{1,20}'"),
        ("token", None, "None"),
        ("sample_rate", 3999, "3999"),
        ("sample_rate", 192_001, "192001"),
        ("sample_rate", 8000.0, r"8000\.0"),
        ("encoding", "ulaw", "'ulaw'"),
        ("encoding", {}, r"\{\}"),
    ],
)
def test_invalid_header_is_refused_with_its_field_and_value(name, value, formatted_value):
    header, _, _ = ingest.decode_request(msgpack.packb(AUDIO_FIELDS | {name: value}))
    with pytest.raises(RefusedError, match=f"^{name} must be .*, not {formatted_value}$"):
        header.validate()


def test_reply_is_identical_to_that_of_msgpack():
    expected = msgpack.packb({"v": 1, "type": "progress", "sample": 70_000})
    assert ingest.encode_reply("progress", sample=70_000) == expected


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("progress", {"sample": 5}, ingest.ProgressReply(5)),
        ("closed", {}, ingest.ClosedReply()),
        ("refused", {"reason": "full"}, ingest.RefusedReply("full")),
    ],
)
def test_reply_with_an_unknown_field_is_decoded(kind, fields, expected):
    assert ingest.decode_reply(ingest.encode_reply(kind, **fields, added=1)) == expected


@pytest.mark.parametrize(
    "value", [7, {}, {"type": "added"}, {"type": []}, {"type": "progress", "sample": "5"}]
)
def test_invalid_or_unknown_reply_decodes_to_none(value):
    assert ingest.decode_reply(msgpack.packb(value)) is None
