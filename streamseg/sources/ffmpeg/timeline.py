"""Converts decoded frames to float32 at one sample rate, and aligns them with their timestamps.

For each frame, `Timeline.align_frame` measures the offset: the frame's timestamp minus the time at
which the audio so far ends. A subclass decides how much of that to correct. A positive correction
is a gap, and a negative one trims the start of the frame.

    Offset                                  Recording                Live stream
    above MAX_GAP_SECONDS                   new clock                new clock
    above TIMESTAMP_JITTER_SECONDS          gap                      gap
    within the jitter                       carried over (1)         carried over
    down to -DURATION_TOLERANCE_SECONDS     trimmed                  carried over
    below that                              new clock (2)            new clock

    (1) Corrected at the start of the recording and after corruption.
    (2) Trimmed at the start of the recording.

An offset that is carried over adds to the next, so short losses accumulate to one reported gap.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, override

import av
import numpy as np

from streamseg.arrays import Float32Array

#: The maximum error of a timestamp.
TIMESTAMP_JITTER_SECONDS = 0.05
#: The maximum error of a stated duration, and the maximum overlap between frames.
DURATION_TOLERANCE_SECONDS = 0.5
#: A longer jump in the timestamps is a reset of their clock, not missing audio.
MAX_GAP_SECONDS = 3600

#: PyAV's planar frames are not safe with more channels than this.
_MAX_PLANAR_CHANNELS = 8


@dataclass(slots=True)
class TimedFrame:
    """A decoded frame. It is mutable, because a copy for each change of `time` slows decoding.

    Attributes:
        audio: the samples, in the decoder's format.
        time: its start in seconds; None if it has no timestamp.
        follows_corruption: whether corrupt data was skipped just before it.
    """

    audio: av.AudioFrame
    time: float | None
    follows_corruption: bool = False


class TimestampGap(NamedTuple):
    """Audio that the timestamps show to be missing."""

    sample_count: int


class Timeline(ABC):
    """Aligns the frames of one audio stream.

    Attributes:
        sample_rate: of the output, in Hz. It is the first frame's, and 0 until then.
    """

    def __init__(self) -> None:
        self.sample_rate = 0
        #: The length of the output so far, including gaps, in samples per channel.
        self._position = 0
        self._resampler: av.AudioResampler | None = None
        self._resampler_input_format: tuple[str, str, int] | None = None

    def align_frame(self, frame: TimedFrame) -> Iterator[TimestampGap | Float32Array]:
        """Yield the gap before `frame`, if any, and then its samples shaped (frames, channels).

        Raises:
            av.FFmpegError: the frame cannot be converted.
        """
        self.sample_rate = self.sample_rate or frame.audio.sample_rate
        offset = 0.0 if frame.time is None else self._measure_offset(frame.time)
        shift = round(self._select_correction(frame, offset) * self.sample_rate)
        if shift > 0:
            self._position += shift
            yield TimestampGap(shift)
        trim_count = max(0, -shift)
        for converted in self._convert_frame(frame.audio):
            samples = _get_samples(converted)[trim_count:]
            self._position += len(samples)
            yield samples

    @abstractmethod
    def _measure_offset(self, time: float) -> float:
        """Return the seconds by which `time` is later than the next frame is expected."""

    @abstractmethod
    def _select_correction(self, frame: TimedFrame, offset: float) -> float:
        """Update the clock for `frame`, and return the seconds of `offset` to correct."""

    def _convert_frame(self, audio: av.AudioFrame) -> list[av.AudioFrame]:
        input_format = (audio.format.name, audio.layout.name, audio.sample_rate)
        if self._resampler is None or input_format != self._resampler_input_format:
            # Most codecs produce planar float, which then passes through without a conversion.
            is_planar = audio.format.is_planar and audio.layout.nb_channels <= _MAX_PLANAR_CHANNELS
            output_format = "fltp" if is_planar else "flt"
            self._resampler = av.AudioResampler(output_format, audio.layout, self.sample_rate)
            self._resampler_input_format = input_format
        return self._resampler.resample(audio)


class RecordingTimeline(Timeline):
    """Aligns every frame with its time from the start of the recording.

    Attributes:
        corruption_time: the first position with corruption, in seconds; None if there is none.
    """

    def __init__(self) -> None:
        super().__init__()
        self.corruption_time: float | None = None
        #: The timestamp that corresponds to position 0.
        self._origin = 0.0

    @override
    def _measure_offset(self, time: float) -> float:
        return time - self._origin - self._position / self.sample_rate

    @override
    def _select_correction(self, frame: TimedFrame, offset: float) -> float:
        is_at_start = self._position == 0
        has_jumped_back = offset < -DURATION_TOLERANCE_SECONDS and not is_at_start
        if offset > MAX_GAP_SECONDS or has_jumped_back:
            self._origin += offset
            offset = 0.0
        self._locate_corruption(frame, offset)
        if is_at_start or frame.follows_corruption or abs(offset) > TIMESTAMP_JITTER_SECONDS:
            return offset
        return 0.0

    def _locate_corruption(self, frame: TimedFrame, offset: float) -> None:
        # FFmpeg reads ahead while it opens a file, so corruption that is reported at time 0 may
        # lie later. The first gap, if there is one, is then its true position.
        is_provisional = self.corruption_time == 0
        if self.corruption_time is not None and not is_provisional:
            return
        if frame.follows_corruption or (is_provisional and offset > TIMESTAMP_JITTER_SECONDS):
            self.corruption_time = self._position / self.sample_rate


class LiveTimeline(Timeline):
    """Reports the gaps in a live stream, which starts at any timestamp, and never trims."""

    def __init__(self) -> None:
        super().__init__()
        self._expected_time: float | None = None

    @override
    def _measure_offset(self, time: float) -> float:
        return 0.0 if self._expected_time is None else time - self._expected_time

    @override
    def _select_correction(self, frame: TimedFrame, offset: float) -> float:
        # FFmpeg may give a stream's first frames early timestamps. If the clock followed those,
        # the return to correct timestamps would look like a gap.
        is_carried_over = -DURATION_TOLERANCE_SECONDS <= offset <= TIMESTAMP_JITTER_SECONDS
        if self._expected_time is None or not is_carried_over:
            self._expected_time = frame.time
        if self._expected_time is not None:
            self._expected_time += frame.audio.samples / frame.audio.sample_rate
        return offset if TIMESTAMP_JITTER_SECONDS < offset < MAX_GAP_SECONDS else 0.0


def _get_samples(audio: av.AudioFrame) -> Float32Array:
    """Return the samples of a planar or interleaved float frame, shaped (frames, channels)."""
    planes = np.asarray(audio.to_ndarray(), np.float32)
    return planes.T if len(planes) > 1 else planes.reshape(audio.samples, -1)
