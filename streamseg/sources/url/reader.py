"""The reader of a URL.

Within a connection, timestamps measure lost audio. Between connections, the sample clock does.
A connection may start with a backlog that the server or FFmpeg had buffered. That audio is older
than the connection, so its duration is measured before any of it gets a sample index.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from typing import override

from streamseg.engine.downmix import Downmixer
from streamseg.pcm import validate_sample_rate
from streamseg.sources.block import AudioBlock
from streamseg.sources.clock import SampleClock
from streamseg.sources.live import LiveReader
from streamseg.sources.options import SourceOptions
from streamseg.sources.url.connection import (
    ConnectionLostError,
    PacketHistory,
    ReceivedAudio,
    receive_audio,
)

#: A burst is yielded at this multiple of real time, so that it does not overflow the audio queue.
MAX_SPEED = 4
#: The audio that arrives this soon after a connection's first frame is its backlog.
BACKLOG_WINDOW_SECONDS = 0.1
MAX_BACKLOG_SECONDS = 30.0
#: A backlog may hold audio from the outage, so this much of an outage does not count as lost yet.
RECOVERABLE_SECONDS = 5.0

_NETWORK_LOSS_REASON = "audio was lost on the network"


class UrlReader(LiveReader):
    """A `Reader` of a network stream or recording, which reconnects until a recording ends."""

    def __init__(self, url: str, options: SourceOptions) -> None:
        super().__init__(ConnectionLostError, RECOVERABLE_SECONDS)
        self._url = url
        self._options = options
        self._history = PacketHistory()

    @override
    def _read_source(self) -> Iterator[AudioBlock]:
        with closing(receive_audio(self._url, self._options, self._history)) as connection:
            first_audio = next(connection, None)
            if first_audio is None:
                return
            sample_rate = validate_sample_rate(first_audio.sample_rate)
            received_audio, backlog_seconds = _measure_backlog(first_audio, connection)

            clock = self._select_clock(sample_rate)
            backlog_start_time = time.monotonic() - backlog_seconds
            if not first_audio.is_resumed:
                clock.skip_to(backlog_start_time)
            clock.synchronize_to(backlog_start_time)
            yield from self._pace_blocks(received_audio, clock)

    def _pace_blocks(
        self, received_audio: Iterator[ReceivedAudio], clock: SampleClock
    ) -> Iterator[AudioBlock]:
        """Yield mono blocks at no more than `MAX_SPEED`, until the audio ends or `stop`."""
        downmixer = Downmixer(clock.sample_rate, self._options.channel)
        due_at = time.monotonic()
        for samples, sample_rate, missing_count, _ in received_audio:
            gap_reason = self._pop_failure_reason()
            if missing_count and not gap_reason:
                gap_reason = _NETWORK_LOSS_REASON
            now = time.monotonic()
            start_sample = clock.assign_start_sample(len(samples), now, missing_count)
            if self._stop_event.wait(max(0.0, due_at - now)):
                return
            due_at = max(due_at, now) + len(samples) / sample_rate / MAX_SPEED
            mono_samples = downmixer.feed(samples)
            yield AudioBlock(start_sample, mono_samples, sample_rate, time.time(), gap_reason)


def _measure_backlog(
    first_audio: ReceivedAudio, connection: Iterator[ReceivedAudio]
) -> tuple[Iterator[ReceivedAudio], float]:
    """Read ahead, and return all of the connection's audio and the seconds of its backlog."""
    backlog = [first_audio]
    backlog_seconds = first_audio.duration_seconds
    deadline = time.monotonic() + BACKLOG_WINDOW_SECONDS
    try:
        while time.monotonic() < deadline and backlog_seconds < MAX_BACKLOG_SECONDS:
            audio = next(connection, None)
            if audio is None:
                break
            backlog.append(audio)
            backlog_seconds += audio.duration_seconds
    except ConnectionLostError as error:
        return _yield_then_raise(backlog, error), backlog_seconds
    return itertools.chain(backlog, connection), backlog_seconds


def _yield_then_raise(
    backlog: list[ReceivedAudio], error: ConnectionLostError
) -> Iterator[ReceivedAudio]:
    yield from backlog
    raise error
