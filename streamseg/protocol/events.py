"""The wire format of published events: a topic frame, then a MessagePack map.

docs/reference/protocol.md is the specification. The schema of each message type is derived from
its dataclass in `streamseg.events`, so a field is declared once.
"""

import dataclasses
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from streamseg.errors import EndpointError
from streamseg.events import (
    ALL_TIERS,
    PROTOCOL_VERSION,
    Alive,
    Audio,
    BoundaryEvent,
    End,
    Gap,
    Heartbeat,
    Idle,
    Lost,
    Message,
    Start,
)
from streamseg.protocol import codec
from streamseg.sample_formats import SAMPLE_BYTES

#: A topic's kind is a tier or one of these two.
AUDIO_KIND = "audio"
STATUS_KIND = "status"
#: A prefix of every status topic. Subscribing to it does not satisfy `--wait-for-subscriber`.
PROBE_TOPIC = b"status"

_MESSAGE_CLASSES: dict[str, type[Message]] = {
    message_class.type: message_class
    for message_class in (BoundaryEvent, Start, Heartbeat, End, Idle, Alive, Gap, Audio)
}
_FIELD_NAMES: dict[type, tuple[str, ...]] = {
    event_class: tuple(field.name for field in dataclasses.fields(event_class))
    for event_class in (*_MESSAGE_CLASSES.values(), Lost)
}
#: Every integer field is a count. The only binary field, `pcm`, is left to `validate_audio`.
_SCALAR_WIRE_TYPES = {
    bool: codec.Flag,
    str: codec.Text,
    int: codec.Count,
    float: codec.FiniteNumber,
    bytes: Any,
}


def build_topic(kind: str, stream: str | None = None) -> bytes:
    """Build the topic of one stream, or with no `stream`, the prefix that matches all streams.

    Args:
        kind: a tier, `AUDIO_KIND` or `STATUS_KIND`.
        stream: the stream's name. The empty name gives the topic of `Idle` and `Alive`.
    """
    prefix = f"boundary/{kind}/" if kind in ALL_TIERS else f"{kind}/"
    return (prefix if stream is None else f"{prefix}{stream}/").encode()


def get_topic_kind(message: Message) -> str:
    """Return the kind of the topic that carries `message`, as `build_topic` takes it."""
    if isinstance(message, BoundaryEvent):
        return message.tier
    return AUDIO_KIND if isinstance(message, Audio) else STATUS_KIND


def convert_to_dict(event: Message | Lost) -> dict[str, Any]:
    """Return the fields of `event`, in the order in which the wire and JSON Lines carry them."""
    fields = {name: getattr(event, name) for name in _FIELD_NAMES[type(event)]}
    return {"v": PROTOCOL_VERSION, "type": event.type, **fields}


def encode_message(message: Message) -> tuple[bytes, bytes]:
    """Encode `message` as its two frames: the topic and the body."""
    topic = build_topic(get_topic_kind(message), message.stream)
    return topic, codec.encode_map(convert_to_dict(message))


def decode_message(body: bytes) -> Message | None:
    """Decode and validate a message's body, ignoring fields that a later release added.

    Returns:
        The message, or None if its type is unknown to this release.

    Raises:
        EndpointError: the body is not a streamseg message, has another protocol version, or has
            a missing or invalid field.
    """
    try:
        fields = codec.decode_map(body)
    except codec.InvalidMessageError as error:
        raise EndpointError(f"not a streamseg message: {error}; check the endpoint") from None
    message_type = _read_message_type(fields)
    message_class = _MESSAGE_CLASSES.get(message_type)
    if message_class is None:
        return None
    try:
        validated = codec.validate_fields(fields, _build_schema(message_type))
        if message_class is Audio:
            codec.validate_audio("pcm", fields["pcm"], SAMPLE_BYTES["s16le"])
    except codec.InvalidMessageError as error:
        raise EndpointError(
            f"cannot decode a message of type {message_type!r}: {error}; check the endpoint"
        ) from None
    return message_class(**msgspec.structs.asdict(validated))


def _read_message_type(fields: dict[str, Any]) -> str:
    """Check the two fields that select a schema, `v` and `type`, and return the latter."""
    version = fields.get("v")
    message_type = fields.get("type")
    if type(version) is int and version != PROTOCOL_VERSION:
        raise EndpointError(
            f"the daemon uses protocol {version}, expected {PROTOCOL_VERSION}; upgrade streamseg"
        )
    if type(version) is not int or not isinstance(message_type, str):
        raise EndpointError(
            f"not a streamseg message: v={codec.format_value(version)} and"
            f" type={codec.format_value(message_type)}, expected an integer and text;"
            " check the endpoint"
        )
    return message_type


@cache
def _build_schema(message_type: str) -> type[Struct]:
    """Build the schema of a message type. Fields that earlier releases omit have defaults."""
    schema_fields = []
    for field in dataclasses.fields(_MESSAGE_CLASSES[message_type]):
        default = msgspec.NODEFAULT if field.default is dataclasses.MISSING else field.default
        schema_fields.append((field.name, _build_wire_type(field.type), default))
    return msgspec.defstruct(message_type, schema_fields, kw_only=True)


def _build_wire_type(annotation: Any) -> Any:
    """Add the wire's constraints to the annotation of a dataclass field."""
    annotation = getattr(annotation, "__value__", annotation)  # Resolves a `type` alias.
    if get_origin(annotation) is Literal:
        return codec.build_choice_type(get_args(annotation))
    if get_origin(annotation) is dict:
        value_type = _build_wire_type(get_args(annotation)[1])
        description = f"a map in which each value is {codec.get_description(value_type)}"
        # Any key is valid, because a later release may add tiers.
        return Annotated[dict[Any, value_type], Meta(description=description)]  # type: ignore[valid-type]
    return _SCALAR_WIRE_TYPES[annotation]
