"""A LiveKit Agents voice activity detector with the options and events of `silero.VAD`.

A stream regroups its frames into mono windows of 20 ms. Each window yields an `INFERENCE_DONE`
event with its smoothed speech probability. `min_speech_duration` of consecutive speech windows
then yields `START_OF_SPEECH`, and `min_silence_duration` of other windows yields `END_OF_SPEECH`.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, TypedDict, Unpack, override
from weakref import WeakSet

import numpy as np
from livekit import rtc
from livekit.agents import utils, vad
from livekit.agents.vad import VADEvent, VADEventType

from streamseg.engine.grid import SAMPLE_RATE
from streamseg.errors import SettingsError
from streamseg.integrations.activity import WINDOW_SECONDS, VoiceActivityEstimator
from streamseg.sample_formats import SAMPLE_BYTES
from streamseg.settings import Settings

logger = logging.getLogger(__name__)

#: LiveKit's thresholds apply to a smoothed probability. Its Silero plug-in retains 0.35 of the
#: previous value every 32 ms, and this is the same decay rate for a window of `WINDOW_SECONDS`.
SMOOTHING_FACTOR = 0.35 ** (WINDOW_SECONDS / 0.032)
#: The default deactivation threshold is this far below the activation threshold, with a floor.
DEFAULT_HYSTERESIS = 0.15
MIN_DEFAULT_DEACTIVATION_THRESHOLD = 0.01

_FRAME_SAMPLE_BYTES = SAMPLE_BYTES["s16le"]


class OptionUpdates(TypedDict, total=False):
    """The options that can be changed while streams run. Durations are in seconds."""

    min_speech_duration: float
    min_silence_duration: float
    prefix_padding_duration: float
    max_buffered_speech: float
    activation_threshold: float
    deactivation_threshold: float


@dataclass(frozen=True)
class Options:
    """The detector's options, with the names and defaults of LiveKit's Silero plug-in.

    Raises:
        SettingsError: an option is negative or NaN, or `deactivation_threshold` is 0.
    """

    min_speech_duration: float = 0.05
    min_silence_duration: float = 0.55
    prefix_padding_duration: float = 0.5
    max_buffered_speech: float = 60.0
    activation_threshold: float = 0.5
    #: With None, it is derived from `activation_threshold`.
    deactivation_threshold: float | None = None
    sample_rate: int = SAMPLE_RATE

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value >= 0:
                raise SettingsError(f"{name} must be 0 or more, not {value}")
        if self.deactivation_threshold == 0:
            raise SettingsError(
                f"deactivation_threshold must be more than 0, not {self.deactivation_threshold}"
            )

    def is_speech(self, probability: float, is_speaking: bool) -> bool:
        """Classify a window. Within an utterance, the deactivation threshold applies too."""
        deactivation_threshold = self.deactivation_threshold or max(
            self.activation_threshold - DEFAULT_HYSTERESIS, MIN_DEFAULT_DEACTIVATION_THRESHOLD
        )
        continues_speech = is_speaking and probability > deactivation_threshold
        return probability >= self.activation_threshold or continues_speech


class VAD(vad.VAD):
    """A replacement for `silero.VAD` that serves any number of streams. Create it with `load`."""

    def __init__(self, options: Options, settings: Settings | None = None) -> None:
        super().__init__(capabilities=vad.VADCapabilities(update_interval=WINDOW_SECONDS))
        self._options = options
        self._estimator = VoiceActivityEstimator(SAMPLE_RATE, settings)
        self._streams = WeakSet[VADStream]()

    @classmethod
    def load(
        cls,
        *,
        sample_rate: int = SAMPLE_RATE,
        force_cpu: bool = True,
        settings: Settings | None = None,
        **options: Unpack[OptionUpdates],
    ) -> Self:
        """Load the model and compile the engine. This blocks, so call it when prewarming.

        Args:
            sample_rate: the rate at which events count `samples_index`. Audio may have any rate.
            force_cpu: ignored; the bundled model always runs on the CPU.
            settings: streamseg's settings, to select another model or a squelch.
            **options: as for `silero.VAD.load`.

        Raises:
            SettingsError: an option is invalid.
        """
        return cls(Options(sample_rate=sample_rate, **options), settings)

    @property
    @override
    def model(self) -> str:
        """The model's name in LiveKit's metrics."""
        return "streamseg"

    @property
    @override
    def provider(self) -> str:
        """The provider's name in LiveKit's metrics."""
        return "streamseg"

    @property
    def min_silence_duration(self) -> float:
        """In seconds. LiveKit compares it with the pause that its turn detector needs."""
        return self._options.min_silence_duration

    def update_options(self, **changes: Unpack[OptionUpdates]) -> None:
        """Change the options of open and future streams. Raises `SettingsError` if invalid."""
        self._options = replace(self._options, **changes)
        for stream in self._streams:
            stream.update_options(**changes)

    @override
    def stream(self) -> VADStream:
        """Open a stream that shares this detector's model."""
        stream = VADStream(self, self._options, self._estimator)
        self._streams.add(stream)
        return stream


class VADStream(vad.VADStream):
    """Converts audio frames to events. `flush` discards all state, and restarts times at 0."""

    def __init__(self, owner: VAD, options: Options, estimator: VoiceActivityEstimator) -> None:
        super().__init__(owner)
        self._options = options
        self._estimator = estimator

    def update_options(self, **changes: Unpack[OptionUpdates]) -> None:
        """Change the options of this stream only. Raises `SettingsError` if one is invalid."""
        self._options = replace(self._options, **changes)

    @override
    async def _main_task(self) -> None:
        detector = None
        async for frame in self._input_ch:
            if not isinstance(frame, rtc.AudioFrame):  # The marker that `flush` inserts.
                detector = None
                continue
            if detector is None:
                detector = _UtteranceDetector(self._estimator, frame.sample_rate)
            if frame.sample_rate != detector.sample_rate:
                logger.error(
                    "dropped a frame at %d Hz from a stream at %d Hz; flush to change the rate",
                    frame.sample_rate,
                    detector.sample_rate,
                )
                continue
            for window in detector.split_into_windows(frame):
                for event in detector.process_window(window, self._options):
                    self._event_ch.send_nowait(event)
                # A window is too little work for a thread, but a backlog must not block the loop.
                await asyncio.sleep(0)


class _UtteranceDetector:
    """The state of a stream between two flushes. It counts samples, so that no time drifts."""

    def __init__(self, estimator: VoiceActivityEstimator, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._estimator = estimator.create_for_new_stream(sample_rate)
        self._smoothing_filter = utils.ExpFilter(SMOOTHING_FACTOR)
        #: The PCM that does not fill a window yet.
        self._partial_window = bytearray()
        #: The PCM of the prefix padding, followed by that of the utterance so far.
        self._utterance_pcm = bytearray()
        self._has_overflowed = False
        self._is_speaking = False
        #: The number of samples processed.
        self._position = 0
        #: The sample at which the current utterance or pause started.
        self._state_start = 0
        #: The length of the latest run of speech windows, or of silent ones. At least one is 0.
        self._speech_samples = 0
        self._silence_samples = 0

    def split_into_windows(self, frame: rtc.AudioFrame) -> Iterator[bytes]:
        """Yield the windows of mono PCM that `frame` completes."""
        samples = np.frombuffer(frame.data, np.int16).reshape(-1, frame.num_channels)
        self._partial_window += samples.mean(axis=1).astype(np.int16).tobytes()
        window_bytes = self._estimator.window_samples * _FRAME_SAMPLE_BYTES
        while len(self._partial_window) >= window_bytes:
            yield bytes(self._partial_window[:window_bytes])
            del self._partial_window[:window_bytes]

    def process_window(self, window: bytes, options: Options) -> Iterator[VADEvent]:
        """Yield the window's `INFERENCE_DONE` event, then any start or end that it causes."""
        started_at = time.perf_counter()
        probability = self._smoothing_filter.apply(1, self._estimator.compute_probability(window))
        self._position += self._estimator.window_samples
        self._buffer_window(window, options)
        # LiveKit relies on this order of events.
        yield replace(
            self._build_event(VADEventType.INFERENCE_DONE, window, options),
            probability=probability,
            inference_duration=time.perf_counter() - started_at,
            raw_accumulated_speech=self._speech_samples / self.sample_rate,
            raw_accumulated_silence=self._silence_samples / self.sample_rate,
        )
        if options.is_speech(probability, self._is_speaking):
            yield from self._handle_speech(options)
        else:
            yield from self._handle_silence(options)

    def _handle_speech(self, options: Options) -> Iterator[VADEvent]:
        self._speech_samples += self._estimator.window_samples
        self._silence_samples = 0
        speech_seconds = self._speech_samples / self.sample_rate
        if not self._is_speaking and speech_seconds >= options.min_speech_duration:
            self._is_speaking = True
            self._state_start = self._position - self._speech_samples
            pcm = bytes(self._utterance_pcm)
            yield self._build_event(VADEventType.START_OF_SPEECH, pcm, options)

    def _handle_silence(self, options: Options) -> Iterator[VADEvent]:
        self._silence_samples += self._estimator.window_samples
        self._speech_samples = 0
        silence_seconds = self._silence_samples / self.sample_rate
        if self._is_speaking and silence_seconds >= options.min_silence_duration:
            utterance_end = self._position - self._silence_samples
            utterance_seconds = (utterance_end - self._state_start) / self.sample_rate
            self._is_speaking = False
            self._state_start = utterance_end
            pcm = bytes(self._utterance_pcm)
            event = self._build_event(VADEventType.END_OF_SPEECH, pcm, options)
            yield replace(event, speech_duration=utterance_seconds)
        if not self._is_speaking:
            self._trim_buffer_to_padding(options)

    def _buffer_window(self, window: bytes, options: Options) -> None:
        if self._has_overflowed:
            return
        self._utterance_pcm += window
        max_bytes = self._count_bytes(options.prefix_padding_duration + options.max_buffered_speech)
        if len(self._utterance_pcm) > max_bytes:
            logger.warning(
                "an utterance exceeds max_buffered_speech=%g s; its remaining audio is discarded",
                options.max_buffered_speech,
            )
            self._has_overflowed = True
            del self._utterance_pcm[max_bytes:]

    def _trim_buffer_to_padding(self, options: Options) -> None:
        if self._has_overflowed:
            # The buffer stops where it overflowed, so it cannot pad the next utterance.
            self._utterance_pcm.clear()
            self._has_overflowed = False
        excess_bytes = len(self._utterance_pcm) - self._count_bytes(options.prefix_padding_duration)
        del self._utterance_pcm[: max(0, excess_bytes)]

    def _count_bytes(self, seconds: float) -> int:
        return round(seconds * self.sample_rate) * _FRAME_SAMPLE_BYTES

    def _build_event(self, event_type: VADEventType, pcm: bytes, options: Options) -> VADEvent:
        state_seconds = (self._position - self._state_start) / self.sample_rate
        return VADEvent(
            type=event_type,
            samples_index=self._position * options.sample_rate // self.sample_rate,
            timestamp=self._position / self.sample_rate,
            speech_duration=state_seconds if self._is_speaking else 0.0,
            silence_duration=0.0 if self._is_speaking else state_seconds,
            frames=[rtc.AudioFrame(pcm, self.sample_rate, 1, len(pcm) // _FRAME_SAMPLE_BYTES)],
            speaking=self._is_speaking,
        )
