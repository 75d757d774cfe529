"""Alignment of frames with their timestamps."""

import av
import numpy as np
import pytest

from streamseg.sources.ffmpeg.timeline import (
    LiveTimeline,
    RecordingTimeline,
    TimedFrame,
    TimestampGap,
)
from tests.sources.recordings import measure_delay, read_recording, transcode_demo
from tests.support import requirements

SAMPLE_RATE = 8000
FRAME_SAMPLES = 800


def align_frames(timeline, times):
    """Return the samples inserted (positive) or trimmed (negative) at each frame of 0.1 s."""
    shifts = []
    for time in times:
        audio = av.AudioFrame.from_ndarray(np.ones((1, FRAME_SAMPLES), np.float32), "flt", "mono")
        audio.sample_rate = SAMPLE_RATE
        lengths = [
            output.sample_count if isinstance(output, TimestampGap) else len(output)
            for output in timeline.align_frame(TimedFrame(audio, time))
        ]
        shifts.append(sum(lengths) - FRAME_SAMPLES)
    return shifts


@pytest.mark.parametrize("timeline_type", [RecordingTimeline, LiveTimeline])
class TestBothTimelines:
    def test_late_frame_follows_a_gap(self, timeline_type):
        assert align_frames(timeline_type(), [0, 0.3, 0.4]) == [0, 1600, 0]

    def test_small_offsets_accumulate_to_one_gap(self, timeline_type):
        assert align_frames(timeline_type(), [0, 0.13, 0.26]) == [0, 0, 480]

    @pytest.mark.parametrize("jump_seconds", [4000, -10])
    def test_large_jump_resets_the_clock(self, timeline_type, jump_seconds):
        times = [0, jump_seconds, jump_seconds + 0.3]
        assert align_frames(timeline_type(), times) == [0, 0, 1600]

    def test_frame_without_a_timestamp_is_contiguous(self, timeline_type):
        assert align_frames(timeline_type(), [0, None, 0.2]) == [0, 0, 0]


@pytest.mark.parametrize("sample_format", ["flt", "fltp"])
@pytest.mark.parametrize(("layout", "channel_count"), [("mono", 1), ("stereo", 2), ("5.1", 6)])
def test_samples_are_shaped_frames_by_channels(sample_format, layout, channel_count):
    expected = np.random.default_rng(0).random((FRAME_SAMPLES, channel_count), np.float32)
    planes = expected.T.copy() if sample_format == "fltp" else expected.reshape(1, -1)
    audio = av.AudioFrame.from_ndarray(planes, sample_format, layout)
    audio.sample_rate = SAMPLE_RATE
    [samples] = RecordingTimeline().align_frame(TimedFrame(audio, time=0))
    assert np.array_equal(samples, expected)


def test_recording_trims_an_overlap():
    assert align_frames(RecordingTimeline(), [0, 0.02]) == [0, -640]


def test_live_stream_keeps_an_overlap():
    assert align_frames(LiveTimeline(), [0, 0.02]) == [0, 0]


def test_recording_starts_at_time_zero():
    assert align_frames(RecordingTimeline(), [2]) == [2 * SAMPLE_RATE]


def test_live_stream_starts_at_its_first_timestamp():
    assert align_frames(LiveTimeline(), [2, 2.1]) == [0, 0]


@requirements.require_program("ffmpeg")
class TestRecordingWithTimestampGap:
    @pytest.fixture(scope="class", params=["webm", "mkv", "mp4", "ts", "ogg"])
    @classmethod
    def suffix(cls, request):
        return request.param

    @pytest.fixture(scope="class")
    @classmethod
    def recording(cls, tmp_path_factory, suffix):
        path = tmp_path_factory.mktemp("gap") / f"a.{suffix}"
        return read_recording(transcode_demo(path, "-af aselect='not(between(t,2,4))'"))

    def test_gap_is_silent(self, recording):
        assert not recording.samples[44_000:56_000].any()

    def test_no_error_is_reported(self, recording):
        assert not recording.error

    def test_later_audio_keeps_its_time(self, tmp_path, suffix, recording, demo_samples):
        intact = read_recording(transcode_demo(tmp_path / f"a.{suffix}"))
        expected = measure_delay(intact.samples, demo_samples)
        assert measure_delay(recording.samples, demo_samples) == pytest.approx(expected, abs=0.002)
