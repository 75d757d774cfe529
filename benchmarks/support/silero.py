"""Silero VAD, the peer of the speech tier, on one ONNX Runtime thread."""

import importlib.util
import math
import os
from pathlib import Path

import numpy as np

from benchmarks.support.detection import CHUNK_SAMPLES, CHUNK_SECONDS, Detection, SpeechEvent
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE

#: The model's input is a chunk preceded by this many samples of the previous chunk.
CONTEXT_SAMPLES = 64
STATE_SHAPE = (2, 1, 128)

# The defaults of Silero's `VADIterator`.
START_THRESHOLD = 0.5
END_THRESHOLD = 0.35
DEFAULT_PAUSE_SECONDS = 0.1
DEFAULT_PADDING_SECONDS = 0.03


class SileroModel:
    """The ONNX model of the installed `silero_vad` package, for 16 kHz audio."""

    def __init__(self) -> None:
        # ONNX Runtime reads this variable when it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_find_model_path(), options)
        self._sample_rate = np.array(SAMPLE_RATE)
        self._state = np.zeros(STATE_SHAPE, np.float32)

    def process_window(self, window: Float32Array) -> float:
        """Update the recurrent state and return the speech probability of one chunk.

        Args:
            window: the context and the chunk, shaped (1, CONTEXT_SAMPLES + CHUNK_SAMPLES).
        """
        inputs = {"input": window, "state": self._state, "sr": self._sample_rate}
        probability, self._state = self._session.run(None, inputs)
        return float(probability.item())

    def compute_probabilities(self, samples: Float32Array) -> list[float]:
        """Reset the state, and return the speech probability of each whole chunk of `samples`."""
        self._state = np.zeros(STATE_SHAPE, np.float32)
        padded = np.pad(samples, (CONTEXT_SAMPLES, 0))[None]
        return [
            self.process_window(padded[:, start : start + CONTEXT_SAMPLES + CHUNK_SAMPLES])
            for start in range(0, len(samples) - CHUNK_SAMPLES + 1, CHUNK_SAMPLES)
        ]


def decode_probabilities(
    probabilities: list[float], *, pause_seconds: float, padding_seconds: float
) -> Detection:
    """Apply the rule of Silero's streaming `VADIterator`, at its default thresholds.

    An utterance that is open after the last chunk ends there.

    Args:
        probabilities: the result of `SileroModel.compute_probabilities`.
        pause_seconds: the silence that ends an utterance; Silero's `min_silence_duration_ms`.
        padding_seconds: the margin on each side of an utterance; Silero's `speech_pad_ms`.
    """
    detection = Detection(probabilities=probabilities)
    silence_detected_at = None
    for chunk_count, probability in enumerate(probabilities, start=1):
        position = chunk_count * CHUNK_SAMPLES / SAMPLE_RATE
        if probability >= START_THRESHOLD:
            silence_detected_at = None
            if not detection.is_speaking:
                start = max(0.0, position - CHUNK_SECONDS - padding_seconds)
                detection.starts.append(SpeechEvent(start, position))
        elif detection.is_speaking and probability < END_THRESHOLD:
            if silence_detected_at is None:
                silence_detected_at = position
            if position - silence_detected_at >= pause_seconds:
                end = silence_detected_at - CHUNK_SECONDS + padding_seconds
                detection.stops.append(SpeechEvent(end, position))
    if detection.is_speaking:
        detection.stops.append(SpeechEvent(len(probabilities) * CHUNK_SECONDS, math.inf))
    return detection


def _find_model_path() -> Path:
    """Locate the model without importing `silero_vad`, which requires PyTorch."""
    package = "silero_vad"
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            f"package {package!r} is not installed; run `pip install --no-deps silero-vad`"
        )
    return Path(spec.origin).parent / "data/silero_vad.onnx"
