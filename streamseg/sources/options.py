"""How a source is named, and the options with which it is decoded."""

import re
from dataclasses import dataclass

from streamseg.sample_formats import Encoding

#: The input of the default microphone, and the prefix in "mic:NAME".
MICROPHONE_INPUT = "mic"

_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """Selects and describes the audio in a source.

    Attributes:
        channel: the channel to read, from 1; None downmixes all channels.
        sample_rate: in Hz, of raw audio or of a microphone.
        encoding: of raw audio.
        track: the audio track to read, from 1; None reads the container's default track.
    """

    channel: int | None = None
    sample_rate: int | None = None
    encoding: Encoding | None = None
    track: int | None = None


DEFAULT_SOURCE_OPTIONS = SourceOptions()


def is_url(source_input: str) -> bool:
    """Return whether `source_input` starts with a URL scheme."""
    return bool(_URL_PATTERN.match(source_input))


def is_microphone(source_input: str) -> bool:
    """Return whether `source_input` is "mic" or "mic:NAME"."""
    return source_input.partition(":")[0] == MICROPHONE_INPUT and not is_url(source_input)
