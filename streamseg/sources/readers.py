"""The interface of a source's reader, and the choice of reader for an input string."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from streamseg.sources.block import AudioBlock
from streamseg.sources.file import open_audio
from streamseg.sources.microphone.reader import MicrophoneReader
from streamseg.sources.options import SourceOptions, is_microphone, is_url
from streamseg.sources.pipes import STDIN
from streamseg.sources.playback import FileReader


class Reader(Protocol):
    """Reads one source as a sequence of `AudioBlock`s.

    Attributes:
        supports_backpressure: whether the source can wait, as for a slow subscriber.
        stall_timeout_seconds: the time without a block after which the source has stalled; None
            if the reader reports its own outages.
    """

    supports_backpressure: bool
    stall_timeout_seconds: float | None

    def read_blocks(self, start_event: threading.Event) -> Iterator[AudioBlock]:
        """Yield the source's blocks. No audio is consumed before `start_event` is set.

        Raises:
            AudioError: the source has failed permanently.
        """

    def stop(self) -> None:
        """Make `read_blocks` end. Safe to call from any thread."""


def create_reader(
    source_input: str,
    options: SourceOptions,
    *,
    speed: float,
    period_seconds: float,
    stream_count: int = 1,
) -> Reader:
    """Create the reader of a source, without opening it.

    Args:
        source_input: a URL, "mic", "mic:NAME", a path, or "-" for standard input.
        options: select and describe the source's audio.
        speed: a file's playback speed as a multiple of real time; 0 is unlimited.
        period_seconds: a microphone's block duration in seconds.
        stream_count: the number of streams that this process reads.
    """
    if is_url(source_input):
        from streamseg.sources.url.reader import UrlReader  # FFmpeg is slow to import.

        return UrlReader(source_input, options)
    if is_microphone(source_input):
        return MicrophoneReader(source_input, options, period_seconds)
    return FileReader(Path(source_input), options, speed, stream_count)


def validate_source(source_input: str, options: SourceOptions) -> None:
    """Check a URL's scheme, or decode a file's first block.

    Microphones and pipes are not checked, because that would consume their audio.

    Raises:
        AudioError: the scheme is not supported, or the file cannot be decoded.
    """
    path = Path(source_input)
    if is_url(source_input):
        from streamseg.sources.url.connection import validate_url  # FFmpeg is slow to import.

        validate_url(source_input)
    elif not (is_microphone(source_input) or path == STDIN or path.is_fifo()):
        with open_audio(path, options) as audio:
            next(audio.blocks, None)
