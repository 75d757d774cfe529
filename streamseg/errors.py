"""Errors that a user can correct. Each message is one line: the cause, then the remedy."""

import difflib
from collections.abc import Iterable


class StreamsegError(Exception):
    """The base class of every error that streamseg raises deliberately."""


class SettingsError(StreamsegError, ValueError):
    """A setting, option or argument is not valid."""


class AudioError(StreamsegError, ValueError):
    """Audio cannot be opened or decoded, or has an invalid shape or sample type."""


class TruncatedAudioError(AudioError):
    """A recording ends prematurely. The samples before that point are valid."""


class CorruptAudioError(TruncatedAudioError):
    """A recording was read to its end, but an undecodable part was skipped."""


class MicrophoneError(AudioError):
    """A microphone is missing or has stopped. Reopening it may succeed."""


class OutputError(StreamsegError):
    """An output file cannot be written, or must not be overwritten."""


class LabelError(StreamsegError, ValueError):
    """A label file is missing or cannot be parsed."""


class ModelError(StreamsegError):
    """A model directory is corrupt, or its model expects different input features."""


class EndpointError(StreamsegError):
    """A socket cannot be bound or connected, or its peer cannot serve this client."""


class DaemonLostError(EndpointError, TimeoutError):
    """No message, not even a heartbeat, arrived from the daemon within the timeout."""


class RefusedError(EndpointError):
    """A daemon refused a sender's connection or request."""


def suggest_valid_name(invalid_name: object, valid_names: Iterable[object]) -> str:
    """Return the remedy for an error message: the valid names, and a close one if any is."""
    names = [str(name) for name in valid_names]
    matches = difflib.get_close_matches(str(invalid_name).lower(), names, n=1)
    if not matches:
        return f"expected one of: {', '.join(names)}"
    return f"did you mean {matches[0]!r}? (valid: {', '.join(names)})"
