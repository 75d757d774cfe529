"""The reader of a microphone."""

import time
from collections.abc import Iterator
from typing import override

from streamseg.engine.downmix import Downmixer
from streamseg.errors import MicrophoneError
from streamseg.pcm import validate_sample_rate
from streamseg.sources.block import AudioBlock
from streamseg.sources.clock import SampleClock
from streamseg.sources.live import LiveReader
from streamseg.sources.microphone.process import CapturedAudio, Microphone
from streamseg.sources.options import SourceOptions

_CAPTURE_LOSS_REASON = "the sound system dropped audio"


class MicrophoneReader(LiveReader):
    """A `Reader` of a microphone, which it reopens after every failure.

    Args:
        source_input: "mic" for the default input, or "mic:NAME".
        options: give the channel and the sample rate.
        period_seconds: the duration of a block.
    """

    def __init__(self, source_input: str, options: SourceOptions, period_seconds: float) -> None:
        super().__init__(MicrophoneError)
        _, _, device_name = source_input.partition(":")
        self._microphone = Microphone(device_name, options, period_seconds)
        self._channel = options.channel

    @override
    def stop(self) -> None:
        super().stop()
        self._microphone.kill_process()

    @override
    def _read_source(self) -> Iterator[AudioBlock]:
        with self._microphone.open() as (reply, captured_audio):
            sample_rate = validate_sample_rate(reply.sample_rate)
            downmixer = Downmixer(sample_rate, self._channel)
            clock = self._select_clock(sample_rate)
            for audio in captured_audio:
                yield self._create_block(audio, clock, downmixer)

    def _create_block(
        self, audio: CapturedAudio, clock: SampleClock, downmixer: Downmixer
    ) -> AudioBlock:
        gap_reason = self._pop_failure_reason()
        expected_sample = clock.position
        start_sample = clock.infer_start_sample(
            len(audio.samples), audio.read_at, after_loss=audio.follows_overflow or bool(gap_reason)
        )
        if start_sample > expected_sample and not gap_reason:
            gap_reason = _CAPTURE_LOSS_REASON
        wall_time = time.time() - (time.monotonic() - audio.read_at)
        mono_samples = downmixer.feed(audio.samples)
        return AudioBlock(start_sample, mono_samples, clock.sample_rate, wall_time, gap_reason)
