"""Turn-taking in Pipecat and LiveKit Agents: streamseg's adapter beside the Silero VAD class.

Each detector runs in its framework, with the framework's defaults, on 20 ms frames. The dataset
and the measures are those of `benchmarks.turns`. There is no frame error, because the frameworks
act only on starts and stops.
"""

import asyncio
import math
import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

# ONNX Runtime reads this variable when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from livekit import rtc
from livekit.agents import vad
from livekit.plugins import silero
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADState

from benchmarks.support.detection import Detection, SpeechEvent
from benchmarks.support.tables import print_table
from benchmarks.support.turn_metrics import (
    TURN_SCORE_HEADER,
    TurnScores,
    format_turn_scores,
    pool_turn_scores,
    score_turns,
)
from benchmarks.support.turn_taking import TurnRecording, build_conditions, parse_stride_argument
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.integrations.livekit import VAD
from streamseg.integrations.pipecat import StreamsegVADAnalyzer
from streamseg.pcm import convert_to_int16

FRAME_SAMPLES = SAMPLE_RATE // 50


@dataclass(frozen=True)
class Adapter[Detector]:
    """A framework's detector class, with the coroutine that runs an instance on 16 kHz samples."""

    framework: str
    name: str
    create_detector: Callable[[], Detector]
    run_detector: Callable[[Detector, Float32Array], Coroutine[None, None, Detection]]


def encode_frames(samples: Float32Array) -> list[bytes]:
    """Return the whole frames of `samples` as 16-bit PCM."""
    pcm = convert_to_int16(samples)
    frame_count = len(pcm) // FRAME_SAMPLES
    frames = pcm[: frame_count * FRAME_SAMPLES].reshape(frame_count, FRAME_SAMPLES)
    return [frame.tobytes() for frame in frames]


async def run_pipecat_analyzer(analyzer: VADAnalyzer, samples: Float32Array) -> Detection:
    """Feed 16 kHz `samples` to `analyzer`, and return its state changes as events."""
    analyzer.set_sample_rate(SAMPLE_RATE)
    detection = Detection()
    for frame_count, frame in enumerate(encode_frames(samples), start=1):
        state = await analyzer.analyze_audio(frame)
        position = frame_count * FRAME_SAMPLES / SAMPLE_RATE
        if state == VADState.SPEAKING and not detection.is_speaking:
            detection.starts.append(SpeechEvent(position - analyzer.params.start_secs, position))
        elif state == VADState.QUIET and detection.is_speaking:
            detection.stops.append(SpeechEvent(position - analyzer.params.stop_secs, position))
    await analyzer.cleanup()
    return detection


async def run_livekit_vad(detector: vad.VAD, samples: Float32Array) -> Detection:
    """Feed 16 kHz `samples` to a new stream of `detector`, and return its starts and stops."""
    stream = detector.stream()
    for frame in encode_frames(samples):
        stream.push_frame(rtc.AudioFrame(frame, SAMPLE_RATE, 1, FRAME_SAMPLES))
    stream.end_input()
    detection = Detection()
    async for event in stream:
        # A live stream cannot emit an event before the frame that contains its sample arrives.
        position = math.ceil(event.samples_index / FRAME_SAMPLES) * FRAME_SAMPLES / SAMPLE_RATE
        if event.type == vad.VADEventType.START_OF_SPEECH:
            detection.starts.append(SpeechEvent(event.timestamp - event.speech_duration, position))
        elif event.type == vad.VADEventType.END_OF_SPEECH:
            detection.stops.append(SpeechEvent(event.timestamp - event.silence_duration, position))
    await stream.aclose()
    return detection


ADAPTERS: list[Adapter[Any]] = [
    Adapter("Pipecat", "streamseg", StreamsegVADAnalyzer, run_pipecat_analyzer),
    Adapter("Pipecat", "Silero VAD", SileroVADAnalyzer, run_pipecat_analyzer),
    Adapter("LiveKit", "streamseg", VAD.load, run_livekit_vad),
    Adapter("LiveKit", "Silero VAD", silero.VAD.load, run_livekit_vad),
]


def score_adapter[Detector](adapter: Adapter[Detector], recording: TurnRecording) -> TurnScores:
    """Run a new detector of `adapter` on `recording`, and score it."""
    detection = asyncio.run(adapter.run_detector(adapter.create_detector(), recording.samples))
    return score_turns(detection, recording.turns)


def print_scores(title: str, scores_per_adapter: list[TurnScores]) -> None:
    """Print a table with one row for each of `ADAPTERS`."""
    rows = (
        [adapter.framework, adapter.name, *format_turn_scores(scores)]
        for adapter, scores in zip(ADAPTERS, scores_per_adapter, strict=True)
    )
    print_table(title, ["Framework", "Detector", *TURN_SCORE_HEADER], rows)


def main() -> None:
    """Print the scores pooled over the acoustic conditions, then those of each condition."""
    conditions = build_conditions(parse_stride_argument(__doc__))
    logger.disable("pipecat")
    scores_by_condition = {
        condition: [score_adapter(adapter, recording) for adapter in ADAPTERS]
        for condition, recording in conditions.items()
    }
    turn_count = sum(len(recording.turns) for recording in conditions.values())
    scores_by_adapter = zip(*scores_by_condition.values(), strict=True)
    print_scores(f"All {turn_count} turns", list(map(pool_turn_scores, scores_by_adapter)))
    for condition, scores in scores_by_condition.items():
        print_scores(condition.capitalize(), scores)


if __name__ == "__main__":
    main()
