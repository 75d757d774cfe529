"""The Pipecat adapters in real pipelines."""

# ruff: noqa: E402
import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

import streamseg
from tests.integrations.audio import convert_to_pcm
from tests.support import needs

needs.module("pipecat")

from pipecat.audio.vad.vad_analyzer import VADParams, VADState
from pipecat.frames.frames import (
    InputAudioRawFrame,
    InterruptionFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.pipeline.worker import PipelineParams
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.tests.utils import run_test

from streamseg.integrations.pipecat import BoundaryFrame, BoundaryProcessor, StreamsegVADAnalyzer

FRAME_SECONDS = 0.02


def build_frames(pcm, sample_rate=16_000, frame_seconds=FRAME_SECONDS):
    frame_samples = round(sample_rate * frame_seconds)
    channel_count = pcm[0].size
    blocks = np.split(pcm, range(frame_samples, len(pcm), frame_samples))
    return [InputAudioRawFrame(block.tobytes(), sample_rate, channel_count) for block in blocks]


def run_pipeline(processor, frames, sample_rate=16_000):
    """Return each output frame, after the seconds of audio that had been output by then."""
    params = PipelineParams(audio_in_sample_rate=sample_rate)
    pipeline = run_test(processor, frames_to_send=frames, pipeline_params=params, start_timeout=60)
    downstream_frames, _ = asyncio.run(pipeline)
    audio_seconds = 0
    timed_frames = []
    for frame in downstream_frames:
        if isinstance(frame, InputAudioRawFrame):
            audio_seconds += frame.num_frames / frame.sample_rate
        timed_frames.append((audio_seconds, frame))
    return timed_frames


def get_frame_times(frame_class, timed_frames):
    return np.array([seconds for seconds, frame in timed_frames if isinstance(frame, frame_class)])


def get_boundaries(timed_frames):
    return [frame.boundary for _, frame in timed_frames if isinstance(frame, BoundaryFrame)]


def analyze_frames(analyzer, samples):
    """Return the analyzer's state after each frame of `samples`."""

    async def collect_states():
        frames = build_frames(convert_to_pcm(samples))
        return [await analyzer.analyze_audio(frame.audio) for frame in frames]

    return asyncio.run(collect_states())


@pytest.fixture(scope="module")
def padded_samples(demo_samples):
    """The demo clip, followed by enough silence for its last turn to end."""
    return np.pad(demo_samples, (0, 16_000))


@pytest.mark.parametrize(
    ("sample_rate", "frame_seconds"), [(16_000, 0.02), (8000, 0.02), (44_100, 0.033)]
)
def test_pipeline_reports_the_start_and_stop_of_each_turn(
    padded_samples, demo_segmentation, sample_rate, frame_seconds
):
    analyzer = StreamsegVADAnalyzer(params=VADParams(stop_secs=0.4))
    processor = VADProcessor(vad_analyzer=analyzer, audio_idle_timeout=0)
    frames = build_frames(convert_to_pcm(padded_samples, sample_rate), sample_rate, frame_seconds)
    timed_frames = run_pipeline(processor, frames, sample_rate)
    starts, ends = demo_segmentation.intervals("speech").T
    start_times = get_frame_times(VADUserStartedSpeakingFrame, timed_frames)
    stop_times = get_frame_times(VADUserStoppedSpeakingFrame, timed_frames)
    assert start_times == pytest.approx(starts + 0.4, abs=0.25)
    assert stop_times == pytest.approx(ends + 0.4, abs=0.15)


def test_increasing_stop_secs_delays_the_stop_equally(padded_samples):
    def measure_stop_time(stop_secs):
        analyzer = StreamsegVADAnalyzer()
        analyzer.set_sample_rate(16_000)
        analyzer.set_params(VADParams(stop_secs=stop_secs))
        is_active = [state != VADState.QUIET for state in analyze_frames(analyzer, padded_samples)]
        return np.flatnonzero(is_active)[-1] * FRAME_SECONDS

    assert measure_stop_time(0.7) - measure_stop_time(0.3) == pytest.approx(0.4)


@pytest.mark.parametrize("params", [{"confidence": 1.1}, {"min_volume": 1}, {"start_secs": 9}])
def test_unreachable_param_prevents_a_turn(padded_samples, params):
    analyzer = StreamsegVADAnalyzer(params=VADParams(**params))
    analyzer.set_sample_rate(16_000)
    assert VADState.SPEAKING not in analyze_frames(analyzer, padded_samples[:40_000])


def test_constructor_sample_rate_overrides_the_pipeline_rate():
    analyzer = StreamsegVADAnalyzer(sample_rate=8000)
    analyzer.set_sample_rate(16_000)
    assert analyzer.sample_rate == 8000
    assert analyzer.num_frames_required() == 160


@pytest.fixture(scope="module", params=[(16_000, 1), (24_000, 2)], ids=["mono", "stereo"])
def interrupted_run(request, demo_samples):
    """The output of a `BoundaryProcessor` that is interrupted after one second."""
    sample_rate, channel_count = request.param
    # The audio stops inside a word, which only the end of the pipeline can close.
    pcm = np.tile(convert_to_pcm(demo_samples[:30_000], sample_rate)[:, None], channel_count)
    audio_frames = build_frames(pcm, sample_rate)
    frames = [*audio_frames[:50], InterruptionFrame(), *audio_frames[50:]]
    return SimpleNamespace(
        audio_frame_count=len(audio_frames),
        timed_frames=run_pipeline(BoundaryProcessor(), frames, sample_rate),
        expected=streamseg.segment(pcm, sample_rate, tiers=["word", "phone"]).boundaries,
    )


def test_every_boundary_survives_an_interruption(interrupted_run):
    assert len(interrupted_run.expected) > 10
    assert get_boundaries(interrupted_run.timed_frames) == list(interrupted_run.expected)


def test_every_audio_frame_is_forwarded(interrupted_run):
    audio_times = get_frame_times(InputAudioRawFrame, interrupted_run.timed_frames)
    assert len(audio_times) == interrupted_run.audio_frame_count


def test_boundary_frames_follow_their_audio_within_the_latency(interrupted_run):
    output_times = get_frame_times(BoundaryFrame, interrupted_run.timed_frames)
    delays = output_times - [boundary.time for boundary in interrupted_run.expected]
    assert -0.001 < delays.min() < delays.max() < 0.35


def test_times_continue_across_a_change_of_sample_rate(demo_samples, demo_segmentation):
    expected_times = demo_segmentation.times("speech")
    pause_middle = round(expected_times[1:3].mean() * 16_000)
    frames = build_frames(convert_to_pcm(demo_samples[:pause_middle]))
    frames += build_frames(convert_to_pcm(demo_samples[pause_middle:], 48_000), 48_000)
    boundaries = get_boundaries(run_pipeline(BoundaryProcessor(tiers=["speech"]), frames))
    assert [boundary.time for boundary in boundaries] == pytest.approx(expected_times, abs=0.06)
