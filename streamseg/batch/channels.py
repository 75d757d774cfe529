"""Opens a recording once, or once for each of its channels."""

import itertools
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from streamseg.errors import AudioError, SettingsError
from streamseg.sources.file import open_audio
from streamseg.sources.options import SourceOptions
from streamseg.sources.pipes import is_pipe
from streamseg.sources.stream import AudioStream


def validate_channel_selection(options: SourceOptions, *, each_channel: bool) -> None:
    """Raise `SettingsError` if both a single channel and every channel are requested."""
    if each_channel and options.channel:
        raise SettingsError(f"--channel {options.channel} conflicts with --each-channel; give one")


def open_channels(
    path: Path,
    options: SourceOptions,
    *,
    each_channel: bool,
    stop_event: threading.Event | None = None,
) -> Iterator[tuple[int | None, AudioStream]]:
    """Open the audio that `options` selects or, with `each_channel`, every channel in turn.

    Read each stream to its end before advancing: the channel count is known only after decoding.
    Setting `stop_event` ends the input.

    Yields:
        The channel number, from 1 or None for the downmix, and its mono stream.

    Raises:
        AudioError: if `path` cannot be opened, or is a pipe and `each_channel` is set.
    """
    if not each_channel:
        with open_audio(path, options, stop_event=stop_event) as audio:
            yield options.channel, audio
        return
    if is_pipe(path):
        raise AudioError(f"--each-channel reads {path} several times; save the pipe to a file")
    for channel in itertools.count(1):
        with open_audio(path, replace(options, channel=channel), stop_event=stop_event) as audio:
            yield channel, audio
        if audio.downmixer is None or channel >= audio.downmixer.channel_count:
            return
