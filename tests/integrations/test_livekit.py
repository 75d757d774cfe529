"""The LiveKit adapter in the real framework. The contract tests also run on its Silero plug-in."""

# ruff: noqa: E402
import asyncio
import itertools
import os
from types import SimpleNamespace

import numpy as np
import pytest

from streamseg.errors import SettingsError
from tests.integrations.audio import convert_to_pcm
from tests.support import needs

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
needs.module("livekit.plugins.silero")

from livekit import rtc
from livekit.agents import Agent, AgentSession
from livekit.agents.vad import VADEventType
from livekit.agents.voice.io import AudioInput
from livekit.plugins import silero

from streamseg.integrations.livekit import VAD

START = VADEventType.START_OF_SPEECH
INFERENCE = VADEventType.INFERENCE_DONE
END = VADEventType.END_OF_SPEECH
#: In a list of frames, this calls `flush`.
FLUSH = None
VAD_CLASSES = {"streamseg": VAD, "silero": silero.VAD}


def build_frames(pcm, sample_rate=16_000, frame_samples=480):
    blocks = np.split(pcm, range(frame_samples, len(pcm), frame_samples))
    return [
        rtc.AudioFrame(block.tobytes(), sample_rate, block[0].size, len(block)) for block in blocks
    ]


def collect_events(detector, frames, on_stream_open=lambda: None):
    async def run_stream():
        stream = detector.stream()
        on_stream_open()
        for frame in frames:
            if frame is FLUSH:
                stream.flush()
            else:
                stream.push_frame(frame)
        stream.end_input()
        events = [event async for event in stream]
        await stream.aclose()
        return events

    return asyncio.run(run_stream())


def filter_events(event_type, events):
    return [event for event in events if event.type == event_type]


def pair_starts_with_ends(events):
    pairs = list(zip(filter_events(START, events), filter_events(END, events), strict=True))
    assert pairs
    return pairs


def concatenate_audio(*events):
    return np.concatenate([frame.data for event in events for frame in event.frames])


def summarize_events(events):
    return [
        (event.type, event.timestamp, event.probability, concatenate_audio(event).tobytes())
        for event in events
    ]


@pytest.fixture(scope="module")
def two_turns(demo_samples):
    """The demo clip's first sentence twice, each with a second of silence on both sides."""
    return np.tile(np.pad(demo_samples[:44_000], 16_000), 2)


@pytest.fixture(scope="module")
def one_turn_frames(two_turns):
    return build_frames(convert_to_pcm(two_turns[:76_000]))


@pytest.fixture(
    scope="module",
    params=list(itertools.product(VAD_CLASSES, [16_000, 48_000])),
    ids=lambda values: "{}-{}".format(*values),
)
def vad_run(request, two_turns):
    """The events of one detector with default options, on two turns at one sample rate."""
    detector_name, sample_rate = request.param
    detector = VAD_CLASSES[detector_name].load()
    metrics = []
    detector.on("metrics_collected", metrics.append)
    pcm = convert_to_pcm(two_turns, sample_rate)
    events = collect_events(detector, build_frames(pcm, sample_rate))
    return SimpleNamespace(
        sample_rate=sample_rate,
        pcm=pcm,
        window_seconds=detector.capabilities.update_interval,
        events=events,
        inferences=filter_events(INFERENCE, events),
        turns=pair_starts_with_ends(events),
        metrics=metrics,
    )


class TestEventContract:
    def test_each_turn_has_one_start_and_one_end(self, vad_run):
        event_types = [event.type for event in vad_run.events if event.type != INFERENCE]
        assert event_types == [START, END] * 2

    def test_inference_events_carry_the_input_audio(self, vad_run):
        audio = concatenate_audio(*vad_run.inferences)
        assert np.array_equal(audio, vad_run.pcm[: len(audio)])
        assert len(vad_run.pcm) - len(audio) < 2 * vad_run.window_seconds * vad_run.sample_rate

    def test_inference_timestamps_advance_by_one_window(self, vad_run):
        timestamps = [event.timestamp for event in vad_run.inferences]
        expected = vad_run.window_seconds * np.arange(1, len(timestamps) + 1)
        assert timestamps == pytest.approx(expected)

    def test_samples_index_counts_at_16_khz(self, vad_run):
        for event in vad_run.events:
            assert event.samples_index == round(event.timestamp * 16_000)

    def test_inference_events_have_a_probability_and_a_duration(self, vad_run):
        for event in vad_run.inferences:
            assert 0 <= event.probability <= 1
            assert event.inference_duration > 0

    def test_metrics_are_emitted_once_per_second(self, vad_run):
        windows_per_second = np.ceil(1 / vad_run.window_seconds)
        assert len(vad_run.metrics) == len(vad_run.inferences) // windows_per_second

    def test_start_follows_min_speech_duration(self, vad_run):
        for start, _ in vad_run.turns:
            assert start.speaking is True
            assert start.silence_duration == 0
            assert 0.05 <= start.speech_duration < 0.05 + vad_run.window_seconds

    def test_end_follows_min_silence_duration(self, vad_run):
        for _, end in vad_run.turns:
            assert end.speaking is False
            assert 0.55 <= end.silence_duration < 0.55 + vad_run.window_seconds

    def test_end_durations_span_the_turn(self, vad_run):
        for start, end in vad_run.turns:
            onset = start.timestamp - start.speech_duration
            total_seconds = end.speech_duration + end.silence_duration
            assert onset + total_seconds == pytest.approx(end.timestamp)

    def test_start_and_end_carry_the_padded_audio(self, vad_run):
        for start, end in vad_run.turns:
            onset = start.timestamp - start.speech_duration
            first_sample = round((onset - 0.5) * vad_run.sample_rate)
            for event in (start, end):
                expected = vad_run.pcm[first_sample : round(event.timestamp * vad_run.sample_rate)]
                assert np.array_equal(concatenate_audio(event), expected)

    def test_inference_events_within_a_turn_accumulate_its_durations(self, vad_run):
        for start, end in vad_run.turns:
            onset = start.timestamp - start.speech_duration
            events = [
                event
                for event in vad_run.inferences
                if start.timestamp < event.timestamp <= end.timestamp
            ]
            for event in events:
                assert event.speaking
                assert event.speech_duration == pytest.approx(event.timestamp - onset)
            assert events[0].raw_accumulated_speech == pytest.approx(start.speech_duration)
            expected_silence = end.silence_duration - vad_run.window_seconds
            assert events[-1].raw_accumulated_silence == pytest.approx(expected_silence)

    def test_silence_duration_keeps_counting_after_the_end(self, vad_run):
        _, end = vad_run.turns[-1]
        last_event = vad_run.inferences[-1]
        expected_silence = end.silence_duration + last_event.timestamp - end.timestamp
        assert not last_event.speaking
        assert last_event.silence_duration == pytest.approx(expected_silence)


def test_flush_resets_the_stream_and_permits_another_rate(two_turns):
    detector = VAD.load()
    first_frames = build_frames(convert_to_pcm(two_turns[:40_100]))
    second_frames = build_frames(convert_to_pcm(two_turns[:40_100], 22_050), 22_050)
    expected = collect_events(detector, first_frames) + collect_events(detector, second_frames)
    assert len(filter_events(START, expected)) == 2
    events = collect_events(detector, [*first_frames, FLUSH, *second_frames])
    assert summarize_events(events) == summarize_events(expected)


def test_events_do_not_depend_on_frame_size_or_channel_count(two_turns):
    detector = VAD.load()
    pcm = convert_to_pcm(two_turns[:40_000])
    expected = collect_events(detector, build_frames(pcm, frame_samples=len(pcm)))
    events = collect_events(detector, build_frames(np.column_stack([pcm, pcm]), frame_samples=97))
    assert summarize_events(events) == summarize_events(expected)


def test_frame_at_another_rate_is_dropped_and_logged(two_turns, caplog):
    pcm = convert_to_pcm(two_turns[:9600])
    frames = build_frames(pcm)
    frames.insert(3, build_frames(pcm, 8000)[0])
    assert np.array_equal(concatenate_audio(*collect_events(VAD.load(), frames)), pcm)
    assert "dropped a frame at 8000 Hz" in caplog.text


def test_updated_options_apply_to_an_open_stream(one_turn_frames):
    detector = VAD.load(sample_rate=8000)

    def update_options():
        detector.update_options(
            min_speech_duration=0.1, min_silence_duration=0.8, prefix_padding_duration=0
        )

    events = collect_events(detector, one_turn_frames, update_options)
    [(start, end)] = pair_starts_with_ends(events)
    assert start.speech_duration == 0.1
    assert end.silence_duration == 0.8
    assert len(concatenate_audio(start)) == 1600
    assert end.samples_index == round(end.timestamp * 8000)
    assert detector.min_silence_duration == 0.8


def test_unreachable_activation_threshold_prevents_a_start(one_turn_frames):
    events = collect_events(VAD.load(activation_threshold=1.1), one_turn_frames)
    assert filter_events(START, events) == []


def test_thresholds_determine_the_start_and_the_end(one_turn_frames):
    detector = VAD.load(activation_threshold=0.9, deactivation_threshold=0.05)
    events = collect_events(detector, one_turn_frames)
    [(start, end)] = pair_starts_with_ends(events)
    inferences = filter_events(INFERENCE, events)
    onset_events = [event for event in inferences if 0 <= start.timestamp - event.timestamp < 0.05]
    assert min(event.probability for event in onset_events) >= 0.9
    speech_events = [event for event in inferences if event.speaking and event.probability > 0.05]
    assert end.timestamp - end.silence_duration == pytest.approx(speech_events[-1].timestamp)


def test_each_turn_beyond_max_buffered_speech_is_truncated_with_a_warning(two_turns, caplog):
    pcm = convert_to_pcm(two_turns)
    events = collect_events(VAD.load(max_buffered_speech=1), build_frames(pcm))
    for start, end in pair_starts_with_ends(events):
        first_sample = round((start.timestamp - start.speech_duration - 0.5) * 16_000)
        assert np.array_equal(concatenate_audio(end), pcm[first_sample : first_sample + 24_000])
    assert caplog.text.count("max_buffered_speech") == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("deactivation_threshold", 0), ("min_silence_duration", -1), ("max_buffered_speech", np.nan)],
)
def test_invalid_option_is_refused_with_its_name_and_value(name, value):
    with pytest.raises(SettingsError, match=f"{name} .*, not {value}"):
        VAD.load(**{name: value})


class FakeMicrophone(AudioInput):
    """Yields the given frames, then blocks forever."""

    def __init__(self, frames):
        super().__init__(label="test")
        self._frames = iter(frames)

    async def __anext__(self):
        await asyncio.sleep(0)
        return next(self._frames, None) or await asyncio.Future()


def test_agent_session_reports_the_user_speaking_and_listening(two_turns):
    async def run_session():
        # LiveKit's other turn-handling modes may call its cloud service.
        turn_handling = {"turn_detection": "vad", "interruption": {"mode": "vad"}}
        session = AgentSession(vad=VAD.load(), turn_handling=turn_handling)
        session.input.audio = FakeMicrophone(build_frames(convert_to_pcm(two_turns)))
        state_changes = asyncio.Queue()
        session.on("user_state_changed", state_changes.put_nowait)
        await session.start(Agent(instructions=""), record=False)
        async with asyncio.timeout(60):
            states = [(await state_changes.get()).new_state for _ in range(4)]
        await session.aclose()
        return states

    assert asyncio.run(run_session()) == ["speaking", "listening"] * 2
