"""The protocol between the parent and the child process.

The parent passes a `RecordRequest` as the child's argument, or no argument to list the devices.
The child writes messages to its standard output: `HEADER`, and then the payload.
"""

import json
import struct
from enum import IntEnum
from typing import NamedTuple, Self, TypedDict

#: The payload's size in bytes, the `MessageKind`, and the monotonic time at which it was read.
HEADER = struct.Struct("<IBd")


class MessageKind(IntEnum):
    """What a message's payload holds."""

    #: A list of `InputDevice`, as JSON.
    DEVICES = 0
    #: An `OpenReply`. It precedes all samples.
    OPENED = 1
    #: Interleaved int16 samples.
    SAMPLES = 2
    #: The same, where PortAudio reports that audio was lost before them.
    SAMPLES_AFTER_OVERFLOW = 3
    #: The message of an error after which reopening may succeed, as a JSON string.
    RETRYABLE_ERROR = 4
    #: The message of any other error, as a JSON string.
    FATAL_ERROR = 5


class InputDevice(TypedDict):
    """A PortAudio device that can record.

    Attributes:
        index: PortAudio's device index, valid only in the process that listed it.
        name: PortAudio's device name.
        channels: the maximum channel count.
        rate: the default sample rate in Hz.
        default: whether it is the system's default input.
    """

    index: int
    name: str
    channels: int
    rate: int
    default: bool


class DeviceIdentity(NamedTuple):
    """Identifies an input across reopenings. A field is None until it has been determined.

    Attributes:
        device: the stable name of the PortAudio device.
        card: the names of the ALSA cards behind the device; empty if there is none.
        source: the sound server's source behind the device; empty if there is none.
    """

    device: str | None = None
    card: str | None = None
    source: str | None = None


class RecordRequest(NamedTuple):
    """Asks the child to record.

    Attributes:
        name: all or part of a device's name; empty for the default input.
        channel: the channel that is needed, from 1; None if all are downmixed.
        sample_rate: in Hz; None for the device's default.
        period_seconds: the duration of a block.
        first_block_seconds: the duration of the first block, which sets the phase of the others.
        identity: the input that was opened before, if any. No other is then opened.
    """

    name: str
    channel: int | None
    sample_rate: int | None
    period_seconds: float
    first_block_seconds: float
    identity: DeviceIdentity = DeviceIdentity()

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the result of `json.dumps(request)`."""
        request = cls(*json.loads(text))
        return request._replace(identity=DeviceIdentity(*request.identity))


class OpenReply(NamedTuple):
    """Describes the stream that the child opened.

    Attributes:
        sample_rate: in Hz.
        channel_count: the number of interleaved channels.
        identity: the input that is being recorded.
    """

    sample_rate: int
    channel_count: int
    identity: DeviceIdentity

    @classmethod
    def from_json(cls, text: bytes | bytearray) -> Self:
        """Parse the result of `json.dumps(reply)`."""
        sample_rate, channel_count, identity = json.loads(text)
        return cls(sample_rate, channel_count, DeviceIdentity(*identity))
