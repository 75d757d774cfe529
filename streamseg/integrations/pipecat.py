"""Pipecat adapters: a voice activity analyzer, and a processor that emits boundaries as frames."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import override

import numpy as np
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams
from pipecat.frames.frames import EndFrame, Frame, InputAudioRawFrame, SystemFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from streamseg.engine.grid import SAMPLE_RATE
from streamseg.events import Boundary
from streamseg.integrations.activity import VoiceActivityEstimator
from streamseg.segmenter import Segmenter
from streamseg.settings import Settings


class StreamsegVADAnalyzer(VADAnalyzer):
    """A replacement for `SileroVADAnalyzer`. Pipecat applies `params` to its speech probability.

    Args:
        sample_rate: the rate of the audio, in Hz. The default is the pipeline's.
        params: Pipecat's thresholds and durations.
        settings: streamseg's settings, to select another model or a squelch.
    """

    def __init__(
        self,
        *,
        sample_rate: int | None = None,
        params: VADParams | None = None,
        settings: Settings | None = None,
    ) -> None:
        super().__init__(sample_rate=sample_rate, params=params)
        # Created before the rate is known, so that a running pipeline never waits for the model.
        self._estimator = VoiceActivityEstimator(sample_rate or SAMPLE_RATE, settings)

    @override
    def set_sample_rate(self, sample_rate: int) -> None:
        """Start a new stream at `sample_rate` Hz, unless the constructor was given a rate."""
        effective_rate = self._init_sample_rate or sample_rate
        self._estimator = self._estimator.create_for_new_stream(effective_rate)
        super().set_sample_rate(sample_rate)

    @override
    def num_frames_required(self) -> int:
        """Return the number of samples in each buffer for `voice_confidence`."""
        return self._estimator.window_samples

    @override
    def voice_confidence(self, buffer: bytes) -> float:
        """Return the speech probability, from 0 to 1, of the next buffer of 16-bit mono PCM."""
        return self._estimator.compute_probability(buffer)


@dataclass
class BoundaryFrame(SystemFrame):
    """A boundary, timed from the first audio that its processor received.

    It is a system frame because only those keep their order relative to the input audio and
    survive an interruption, which the user's own speech causes.
    """

    boundary: Boundary


class BoundaryProcessor(FrameProcessor):
    """Forwards every frame, and follows input audio with a `BoundaryFrame` for each boundary.

    Args:
        tiers: the tiers to report.
        settings: the result of `streamseg.preset_settings`, or None for the default preset.
        name: the name of this processor in Pipecat's logs.
    """

    def __init__(
        self,
        *,
        tiers: Iterable[str] = ("word", "phone"),
        settings: Settings | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._segmenter = Segmenter(tiers=tiers, settings=settings)

    @override
    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        """Forward `frame`. The boundaries that close open units precede an `EndFrame`."""
        await super().process_frame(frame, direction)
        if isinstance(frame, EndFrame):
            await self._push_boundaries(self._restart_segmenter(self._segmenter.sample_rate))
        await self.push_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            await self._push_boundaries(self._segment_frame(frame))

    def _segment_frame(self, frame: InputAudioRawFrame) -> list[Boundary]:
        boundaries = []
        if frame.sample_rate != self._segmenter.sample_rate:
            boundaries = self._restart_segmenter(frame.sample_rate)
        samples = np.frombuffer(frame.audio, np.int16).reshape(-1, frame.num_channels)
        return boundaries + self._segmenter.feed(samples)

    def _restart_segmenter(self, sample_rate: int) -> list[Boundary]:
        """Continue from the same time with a new segmenter, and return the closing boundaries."""
        previous = self._segmenter
        self._segmenter = Segmenter(
            sample_rate,
            tiers=previous.tiers,
            settings=previous.settings,
            model=previous.model,
            start=round(previous.position * sample_rate / previous.sample_rate),
        )
        return previous.finish()

    async def _push_boundaries(self, boundaries: list[Boundary]) -> None:
        for boundary in boundaries:
            await self.push_frame(BoundaryFrame(boundary))
