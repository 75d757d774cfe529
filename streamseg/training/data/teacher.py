"""Computes targets for unlabelled audio, by distillation from the `accurate` preset."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from streamseg.arrays import Float32Array, Int64Array
from streamseg.engine.grid import FRAME_SAMPLES, FRAMES_PER_STEP, STEP_SAMPLES
from streamseg.engine.models.whisper import WindowSplitter
from streamseg.evaluation.corpus import read_at_engine_rate
from streamseg.files import write_atomically
from streamseg.model.loading import compute_checksum, load_model
from streamseg.model.whisper_loading import load_whisper_network
from streamseg.pcm import convert_to_int16
from streamseg.settings import AccurateSettings, Settings
from streamseg.training.data.scenes import Recording
from streamseg.training.data.targets import (
    PROBABILITY_SCALE,
    TARGET_DTYPE,
    UNKNOWN_CLASS,
    Targets,
    Vocabulary,
)

#: Less context than `accurate` has by default, because labelling is most of a run's cost.
WINDOW_SETTINGS = AccurateSettings(window=8.0, hop=7.0, lookahead=0.5)
#: A phone position or a word whose probability does not exceed this becomes UNKNOWN_CLASS.
MIN_CLASS_PROBABILITY = 0.4


class Teacher:
    """Labels recordings with the soft outputs of a Whisper head.

    Args:
        settings: those of the `accurate` preset, which select the model and its encoder.
        cache_directory: where the targets are cached, so that a resumed run reuses them.

    Attributes:
        vocabulary: the labels of the classes in the targets.

    Raises:
        ModelError: if the model or its encoder cannot be loaded.
    """

    def __init__(self, settings: Settings, cache_directory: Path) -> None:
        model = load_model(settings)
        self.vocabulary = Vocabulary(model.manifest.phones, model.manifest.words)
        self._network = load_whisper_network(model, settings.accurate.encoder)
        self._cache_directory = cache_directory
        # Migrating a manifest changes a model's identity but not its outputs, or the cache's key.
        self._model_key = model.format_2_identity or model.identity

    def label_recording(self, path: Path) -> Recording:
        """Return the audio at `path` with its targets. Raises AudioError if it is unreadable."""
        audio = np.nan_to_num(read_at_engine_rate(path), posinf=0, neginf=0)
        file_name = f"{self._model_key}-{compute_checksum(audio.tobytes())}.npy"
        cache_path = self._cache_directory / file_name
        if not cache_path.exists():
            with write_atomically(cache_path, overwrite=True) as temporary_path:
                np.save(temporary_path, self._predict_targets(audio))
        # `astype` matches the fields by position, whatever names the file gives them.
        return Recording(convert_to_int16(audio), np.load(cache_path).astype(TARGET_DTYPE))

    def _predict_targets(self, audio: Float32Array) -> Targets:
        padded_audio = np.pad(audio, (0, -len(audio) % STEP_SAMPLES))
        blocks = [np.zeros(0, TARGET_DTYPE)]
        for window in WindowSplitter(WINDOW_SETTINGS).iterate_windows(padded_audio, is_final=True):
            blocks.append(self._predict_window_targets(window.audio)[window.output_frames])
        return np.concatenate(blocks)[: len(audio) // FRAME_SAMPLES]

    @torch.no_grad()
    def _predict_window_targets(self, audio: Float32Array) -> Targets:
        head = self._network.head
        outputs = self._network.compute_outputs(audio)
        context = outputs.context[0]
        scaled_phone_probabilities = PROBABILITY_SCALE * outputs.phone_logits[0].softmax(-1)
        targets = np.zeros(len(audio) // FRAME_SAMPLES, TARGET_DTYPE)
        targets["frame_probabilities"] = outputs.frame_logits[0].sigmoid().cpu().numpy()
        targets["phone_probabilities"] = scaled_phone_probabilities.round().cpu().numpy()
        targets["phone_position"] = _select_frame_classes(head.phone_position_output(context))
        targets["word_class"] = _select_frame_classes(head.word_output(context))
        return targets


def _select_frame_classes(step_logits: Tensor) -> Int64Array:
    """Map logits, (steps, classes), to the most probable class of each frame, (frames,)."""
    probabilities, classes = step_logits.softmax(-1).max(-1)
    step_classes = classes.where(probabilities > MIN_CLASS_PROBABILITY, UNKNOWN_CLASS)
    return np.asarray(step_classes.cpu().numpy()).repeat(FRAMES_PER_STEP)
