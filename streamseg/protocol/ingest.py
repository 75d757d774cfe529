"""The wire format of calls: a sender's requests and the daemon's replies.

docs/reference/protocol.md is the specification. Each message is one frame that holds a MessagePack
map. Every request repeats the call's header, so a daemon that restarts needs no handshake.
"""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from streamseg.errors import RefusedError
from streamseg.events import PROTOCOL_VERSION
from streamseg.protocol import codec
from streamseg.sample_formats import SAMPLE_BYTES, Encoding

MIN_SAMPLE_RATE_HZ = 4_000
MAX_SAMPLE_RATE_HZ = 192_000
#: The maximum length of `stream` and of `token`, in characters.
MAX_NAME_LENGTH = 255
#: A request's `sample` must fit in this many bits.
SAMPLE_INDEX_BITS = 48
#: A request with a larger payload is refused.
MAX_PAYLOAD_BYTES = 1 << 15
#: ZeroMQ closes a connection that sends a larger frame.
MAX_FRAME_BYTES = 1 << 16
#: The daemon sends a `progress` reply each time that it has segmented this much audio.
PROGRESS_INTERVAL_SECONDS = 0.5

type ReplyType = Literal["progress", "closed", "refused"]

_REQUEST_LIMITS = codec.ContainerLimits(array_length=16, map_length=64)
_VALID_STREAM_NAME = f"1 to {MAX_NAME_LENGTH} printable characters with no '/'"
_SampleIndex = Annotated[
    int,
    Meta(
        ge=0,
        lt=1 << SAMPLE_INDEX_BITS,
        description=f"a whole number from 0, below 2^{SAMPLE_INDEX_BITS}",
    ),
]


class _HeaderSchema(Struct):
    stream: Annotated[
        str, Meta(min_length=1, max_length=MAX_NAME_LENGTH, description=_VALID_STREAM_NAME)
    ]
    token: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=MAX_NAME_LENGTH,
            description=f"1 to {MAX_NAME_LENGTH} characters",
        ),
    ]
    sample_rate: Annotated[
        int,
        Meta(
            ge=MIN_SAMPLE_RATE_HZ,
            le=MAX_SAMPLE_RATE_HZ,
            description=f"a whole number from {MIN_SAMPLE_RATE_HZ} to {MAX_SAMPLE_RATE_HZ}",
        ),
    ]
    encoding: Annotated[Encoding, Meta(description=f"one of {', '.join(SAMPLE_BYTES)}")]


class _RequestSchema(Struct):
    """The checks that apply to every request. `_HeaderSchema` applies once, when a call opens."""

    v: Any
    stream: codec.Text
    token: Any
    sample_rate: Any
    encoding: Any
    type: Annotated[Literal["audio", "close"], Meta(description="audio or close")]
    sample: _SampleIndex
    #: Checked by `validate_audio` in an `audio` request, and ignored in a `close` request.
    payload: Any = None


class _TypicalAudioRequest(_HeaderSchema, forbid_unknown_fields=True):
    """A subset of `_RequestSchema` that can be decoded and validated in one pass."""

    v: int
    type: Literal["audio"]
    sample: _SampleIndex
    payload: bytes


_decode_typical_request = msgspec.msgpack.Decoder(_TypicalAudioRequest).decode


class ProgressReply(Struct):
    """The daemon has segmented the call's audio up to `sample`."""

    sample: Annotated[int | bool, Meta(description="an integer")]


class ClosedReply(Struct):
    """The call's `end` event is published, or the daemon has no such call."""


class RefusedReply(Struct):
    """The daemon discarded one request. `reason` is untrusted: escape it before showing it."""

    reason: Any


type Reply = ProgressReply | ClosedReply | RefusedReply

_REPLY_SCHEMAS: dict[str, type[Reply]] = {
    "progress": ProgressReply,
    "closed": ClosedReply,
    "refused": RefusedReply,
}


class CallHeader(NamedTuple):
    """The fields that identify a call and its audio format, repeated in every request."""

    stream: str
    #: Random text that distinguishes this sender from another that uses the same `stream`.
    token: str
    sample_rate: int
    encoding: str

    def validate(self) -> None:
        """Check that a call can be opened with this header.

        Raises:
            RefusedError: a field is invalid. The message names it and its value.
        """
        try:
            codec.validate_fields(self._asdict(), _HeaderSchema)
            if "/" in self.stream or not self.stream.isprintable():
                raise codec.InvalidMessageError.from_field(
                    "stream", self.stream, _VALID_STREAM_NAME
                )
        except codec.InvalidMessageError as error:
            raise RefusedError(str(error)) from None


def encode_request(header: CallHeader, sample: int, payload: bytes | None) -> bytes:
    """Encode an `audio` request, or a `close` request if `payload` is None.

    Args:
        header: the call's header.
        sample: the number of samples in the call before this request, lost ones included.
        payload: whole mono samples in the header's encoding. It may be empty.
    """
    fields = {"v": PROTOCOL_VERSION, "type": "close", "sample": sample, **header._asdict()}
    if payload is not None:
        fields |= {"type": "audio", "payload": payload}
    return codec.encode_map(fields)


def decode_request(body: bytes) -> tuple[CallHeader, int, bytes | None]:
    """Decode and validate a request.

    Returns:
        The arguments of `encode_request`. Of the header, only the type of `stream` is checked:
        call `CallHeader.validate` before opening a call with it.

    Raises:
        RefusedError: the request is malformed or invalid. The message is the reply's `reason`.
    """
    try:
        request = _parse_request(body)
        payload = None
        if request.type == "audio":
            # An unknown encoding is reported by `CallHeader.validate`.
            sample_bytes = SAMPLE_BYTES.get(str(request.encoding), 1)
            payload = codec.validate_audio(
                "payload", request.payload, sample_bytes, MAX_PAYLOAD_BYTES
            )
    except codec.InvalidMessageError as error:
        raise RefusedError(str(error)) from None
    header = CallHeader(request.stream, request.token, request.sample_rate, request.encoding)
    return header, request.sample, payload


def _parse_request(body: bytes) -> _RequestSchema | _TypicalAudioRequest:
    """Parse a request, trying first the form that the daemon receives for every packet."""
    try:
        request = _decode_typical_request(body)
        if request.v == PROTOCOL_VERSION:
            return request
    except msgspec.DecodeError:
        pass  # The general path accepts the request, or names the invalid field.
    fields = codec.decode_map(body, _REQUEST_LIMITS)
    version = fields.get("v", PROTOCOL_VERSION)  # The schema reports a missing version.
    if version != PROTOCOL_VERSION:
        raise codec.InvalidMessageError(
            f"this daemon speaks protocol {PROTOCOL_VERSION}, not v={codec.format_value(version)}"
        )
    return codec.validate_fields(fields, _RequestSchema)


def encode_reply(kind: ReplyType, **fields: int | str) -> bytes:
    """Encode a reply of type `kind`. `progress` takes `sample`, and `refused` takes `reason`."""
    return codec.encode_map({"v": PROTOCOL_VERSION, "type": kind, **fields})


def decode_reply(body: bytes) -> Reply | None:
    """Decode a reply, or return None if it is invalid or its type is unknown to this release."""
    try:
        fields = codec.decode_map(body)
        return codec.validate_fields(fields, _REPLY_SCHEMAS[fields["type"]])
    except codec.InvalidMessageError, KeyError, TypeError:
        return None
