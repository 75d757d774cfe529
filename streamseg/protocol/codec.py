"""Encoding, decoding and validation of the MessagePack maps that all messages consist of.

A message is read in two steps, because its `v` and `type` fields select its schema. `decode_map`
parses the body and limits its structure, unknown fields included. `validate_fields` then checks
the known fields against a `msgspec.Struct`, and ignores the others, which a later release may add.

Each constrained field of a schema is annotated with a `Meta(description=...)` that completes the
sentence "NAME must be ...". Errors use that text, since msgspec's own messages either omit the
value or include it at any length.
"""

import reprlib
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct

#: The maximum nesting of arrays and maps, counting the message's own map.
MAX_DEPTH = 1024

Text = Annotated[str, Meta(description="text")]
Flag = Annotated[bool, Meta(description="true or false")]
Count = Annotated[int, Meta(ge=0, description="a whole number from 0")]
# The bounds exclude NaN and the infinities. With `int` in the union, an integer stays one.
FiniteNumber = Annotated[
    int | Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)],
    Meta(description="a finite number"),
]

_CONTAINER_TYPES = frozenset({list, dict})
_KEY_TYPES = frozenset({str, bytes})


class InvalidMessageError(ValueError):
    """A message is malformed, or one of its fields is missing or invalid."""

    @classmethod
    def from_field(cls, name: str, value: object, expected: str) -> InvalidMessageError:
        """Build the error for a field whose `value` is not what `expected` describes."""
        return cls(f"{name} must be {expected}, not {format_value(value)}")


class ContainerLimits(NamedTuple):
    """The maximum number of items in any one array, and in any one map, of a message."""

    array_length: int = sys.maxsize
    map_length: int = sys.maxsize


NO_CONTAINER_LIMITS = ContainerLimits()


class _ValueFormatter(reprlib.Repr):
    def repr_bytes(self, value: bytes, _level: int) -> str:
        """Give only the length, because the content may be a caller's audio."""
        return f"<{len(value)} bytes>"


def format_value(value: object) -> str:
    """Format an untrusted value for an error message: one escaped line of bounded length."""
    return _ValueFormatter(maxlevel=1, maxlist=4, maxdict=4, maxstring=40).repr(value)


def build_choice_type(choices: Iterable[str]) -> Any:
    """Build the annotation of a field whose value must be one of `choices`."""
    names = tuple(choices)
    return Annotated[Literal[names], Meta(description=f"one of {', '.join(names)}")]


def get_description(annotation: Any) -> str:
    """Return the description of the valid values from a field's annotation."""
    return str(get_args(annotation)[-1].description)


def _convert_subclass(value: object) -> object:
    """Convert an instance of a scalar's subclass, such as `numpy.float64`, to that scalar."""
    for scalar_type in (float, int, str):
        if isinstance(value, scalar_type):
            return scalar_type(value)
    raise TypeError(f"cannot encode {format_value(value)} of type {type(value).__name__}")


#: Encode a dict as a MessagePack map, with its keys in insertion order.
encode_map = msgspec.msgpack.Encoder(enc_hook=_convert_subclass).encode

_decode_value = msgspec.msgpack.Decoder().decode
_decode_text_keyed_map = msgspec.msgpack.Decoder(dict[str, Any]).decode


def decode_map(body: bytes, limits: ContainerLimits = NO_CONTAINER_LIMITS) -> dict[str, Any]:
    """Decode the MessagePack map in `body`, without validating its fields.

    Raises:
        InvalidMessageError: `body` is not exactly one map, it exceeds `limits` or `MAX_DEPTH`, or
            one of its maps has a key that is neither text nor binary.
    """
    try:
        fields = _decode_text_keyed_map(body)
    except msgspec.DecodeError, RecursionError:
        return _decode_map_with_binary_keys(body, limits)
    # Most messages are small and flat, and need no traversal.
    is_flat = _CONTAINER_TYPES.isdisjoint(map(type, fields.values()))
    if not is_flat or len(fields) > limits.map_length:
        _check_containers(fields, limits)
    return fields


def _decode_map_with_binary_keys(body: bytes, limits: ContainerLimits) -> dict[str, Any]:
    """Decode a map as `decode_map` does, and drop its binary keys, which name no known field."""
    try:
        fields = _decode_value(body)
    except msgspec.DecodeError, RecursionError:
        fields = body
    if not isinstance(fields, dict):
        raise InvalidMessageError.from_field("a message", fields, "one msgpack map")
    _check_containers(fields, limits)
    return {name: value for name, value in fields.items() if isinstance(name, str)}


def _check_containers(fields: dict[Any, Any], limits: ContainerLimits) -> None:
    """Check every array and map in `fields`, one nesting level at a time."""
    containers: list[Any] = [fields]
    for _ in range(MAX_DEPTH):
        items = [item for container in containers for item in _check_container(container, limits)]
        containers = [item for item in items if type(item) in _CONTAINER_TYPES]
        if not containers:
            return
    raise InvalidMessageError(f"a message must be one msgpack map of at most {MAX_DEPTH} levels")


def _check_container(
    container: list[Any] | dict[Any, Any], limits: ContainerLimits
) -> Iterable[Any]:
    """Check the length and the keys of one array or map, and return its values."""
    if isinstance(container, list):
        if len(container) > limits.array_length:
            expected = f"at most {limits.array_length}"
            raise InvalidMessageError.from_field("an array's length", len(container), expected)
        return container
    if len(container) > limits.map_length:
        expected = f"at most {limits.map_length}"
        raise InvalidMessageError.from_field("a map's length", len(container), expected)
    for key in container:
        if type(key) not in _KEY_TYPES:
            raise InvalidMessageError.from_field("a map's key", key, "text or binary")
    return container.values()


def validate_fields[Schema: Struct](fields: Mapping[str, Any], schema: type[Schema]) -> Schema:
    """Convert `fields` to an instance of `schema`, ignoring those that it does not declare.

    Raises:
        InvalidMessageError: a field is missing or invalid. The message names the first such field.
    """
    try:
        return msgspec.convert(fields, schema)
    except msgspec.ValidationError:
        for field in msgspec.structs.fields(schema):
            _validate_field(fields, field)
        raise


def _validate_field(fields: Mapping[str, Any], field: msgspec.structs.FieldInfo) -> None:
    if field.name not in fields:
        if field.required:
            raise InvalidMessageError(f"a message has no {field.name!r}") from None
        return
    value = fields[field.name]
    try:
        msgspec.convert(value, field.type)
    except msgspec.ValidationError:
        expected = get_description(field.type)
        raise InvalidMessageError.from_field(field.name, value, expected) from None


def validate_audio(
    name: str, value: object, sample_bytes: int, max_bytes: int = sys.maxsize
) -> bytes:
    """Return `value` if it is binary and holds whole samples of `sample_bytes` bytes each.

    A schema cannot express this: msgspec has no constraint on the divisors of a length, and it
    would convert text to bytes as Base64.

    Raises:
        InvalidMessageError: `value` is not binary, exceeds `max_bytes`, or ends inside a sample.
    """
    if type(value) is not bytes:
        raise InvalidMessageError.from_field(name, value, "binary")
    if len(value) > max_bytes:
        raise InvalidMessageError.from_field(name, value, f"at most {max_bytes} bytes")
    if len(value) % sample_bytes:
        raise InvalidMessageError.from_field(name, value, f"whole samples of {sample_bytes} bytes")
    return value
