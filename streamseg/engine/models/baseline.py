"""The front end of the `paper` preset, which has no network.

An energy and voicing gate gives the in-word probability. The ensemble classifies every frame, and
its smoothed output is the word boundary probability. Phone candidates come from Ward's method.
"""

from typing import NamedTuple

import numpy as np

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.context_buffer import ContextBuffer
from streamseg.engine.features import mel, prosody
from streamseg.engine.grid import FRAME_SAMPLES, FRAMES_PER_STEP, LAG_COUNT, SPECTRA_PER_FRAME
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.models.ensemble import EnsembleClassifier
from streamseg.engine.parameters import BaselineParameters, FeatureParameters
from streamseg.engine.posteriors import (
    IN_WORD_OUTPUT,
    OUTPUT_COUNT,
    WORD_BOUNDARY_OUTPUT,
    Posteriors,
)
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.engine.scores import CLASSIFIER_COUNT, VOTING_RULES, combine_probabilities
from streamseg.engine.vector_math import sigmoid
from streamseg.settings import Voting

#: A lower level is digital silence, which says nothing about the noise floor.
DIGITAL_SILENCE_DB = -110.0

# The columns of the values that are kept for each frame.
_LEVEL_COLUMN = 0
_VOICING_COLUMN = 1
_BOUNDARY_COLUMN = 2
_COLUMN_COUNT = 3

_NO_PHONE_LOGITS = np.zeros((0, 0, 0), np.float32)


class _GateConstants(Record):
    """The fields of `BaselineParameters` that the kernel reads."""

    level_window_frames: int
    min_snr_db: float
    dynamic_range_db: float
    voicing_radius_frames: int
    max_closure_frames: int


class FrameFeatures(NamedTuple):
    """The features of a whole number of frames.

    Attributes:
        mel_power: (frames * 2, bands).
        log_mel: (frames * 2, bands).
        prosody: (frames, 8), of windows that are centred on the start of each frame.
    """

    mel_power: Float32Array
    log_mel: Float32Array
    prosody: Float32Array


class FrameFeatureExtractor:
    """Computes one stream's spectra, and its prosodic features at every frame."""

    def __init__(self, parameters: FeatureParameters) -> None:
        self._audio = ContextBuffer(prosody.CONTEXT_SAMPLES)
        self._normalizer_state = mel.create_normalizer_state(parameters)

    def feed(self, audio: Float32Array) -> FrameFeatures:
        """Return the features of the next whole frames of 16 kHz `audio`."""
        context = self._audio.append(audio)
        mel_power = mel.compute_mel_power(context[prosody.CONTEXT_SAMPLES - mel.CONTEXT_SAMPLES :])
        log_mel = mel_power.copy()
        mel.normalize_band_power(log_mel, self._normalizer_state)
        first_window_end = prosody.CONTEXT_SAMPLES + FRAME_SAMPLES
        window_ends = np.arange(first_window_end, len(context) + 1, FRAME_SAMPLES)
        return FrameFeatures(mel_power, log_mel, prosody.compute_features(context, window_ends))


class BaselineFrontEnd:
    """The `FrontEnd` of one stream. With no `ensemble`, the word boundary probability is 0."""

    delay_steps = 0

    def __init__(
        self,
        parameters: BaselineParameters,
        features: FeatureParameters,
        ensemble: EnsembleClassifier | None,
        voting: Voting,
    ) -> None:
        self._extractor = FrameFeatureExtractor(features)
        self._ensemble = ensemble
        self._voting_rule = VOTING_RULES.index(voting)
        self._frame_values = ContextBuffer(parameters.level_window_frames, (_COLUMN_COUNT,))
        self._constants = get_reference(create_record(_GateConstants, parameters))
        radius = parameters.smoothing_radius_frames
        offsets = np.arange(-radius, radius + 1)
        gaussian = np.exp(-0.5 * (offsets / parameters.smoothing_std_frames) ** 2)
        self._smoothing_weights = gaussian / gaussian.sum()

    def compute_posteriors(self, audio: Float32Array, *, is_final: bool = False) -> Posteriors:
        """Return the posteriors of every step of `audio`, (steps * 320,)."""
        features = self._extractor.feed(audio)
        if self._ensemble:
            votes = self._ensemble.predict_probabilities(features.prosody)
        else:
            votes = np.zeros((len(features.prosody), CLASSIFIER_COUNT), np.float32)
        frame_values = self._frame_values.append(
            _compute_frame_values(features.mel_power, features.prosody, votes, self._voting_rule)
        )
        probabilities = _compute_frame_probabilities(
            frame_values, self._constants, self._smoothing_weights
        )
        return Posteriors(audio, features.log_mel, probabilities, _NO_PHONE_LOGITS)


@kernel
def _compute_frame_values(
    mel_power: Float32Array, prosody_features: Float32Array, votes: Float32Array, voting_rule: int
) -> Float32Array:
    frame_values = np.empty((len(prosody_features), _COLUMN_COUNT), np.float32)
    for frame in range(len(frame_values)):
        mean_power = mel_power[SPECTRA_PER_FRAME * frame + 1].sum() / mel.BAND_COUNT
        level_db = 10 * np.log10(mean_power + 1e-30)
        # Levels are relative to digital silence, so the zeros before the stream count as that.
        frame_values[frame, _LEVEL_COLUMN] = max(level_db - DIGITAL_SILENCE_DB, 0.0)
        frame_values[frame, _VOICING_COLUMN] = prosody_features[frame, prosody.VOICING_INDEX]
        frame_values[frame, _BOUNDARY_COLUMN] = combine_probabilities(votes[frame], voting_rule)
    return frame_values


@kernel
def _compute_frame_probabilities(
    frame_values: Float32Array,
    constants_reference: Reference[_GateConstants],
    smoothing_weights: Float64Array,
) -> Float32Array:
    """Return (steps, outputs, lags), for the steps after the first level window."""
    constants = constants_reference[0]
    window_frames = constants.level_window_frames
    radius = len(smoothing_weights) // 2
    step_count = (len(frame_values) - window_frames) // FRAMES_PER_STEP
    probabilities = np.zeros((step_count, OUTPUT_COUNT, LAG_COUNT), np.float32)
    for step in range(step_count):
        end = window_frames + FRAMES_PER_STEP * (step + 1)
        # Row i is the frame at lag i + 1.
        history = frame_values[end - window_frames : end][::-1]
        loudness = _estimate_loudness(history[:, _LEVEL_COLUMN], constants)
        in_word = probabilities[step, IN_WORD_OUTPUT]
        _store_in_word_probabilities(loudness, history[:, _VOICING_COLUMN], constants, in_word)
        word_boundary = probabilities[step, WORD_BOUNDARY_OUTPUT]
        for lag in range(radius + 1, LAG_COUNT):
            for index in range(len(smoothing_weights)):
                vote = history[lag - 1 - radius + index, _BOUNDARY_COLUMN]
                word_boundary[lag] += smoothing_weights[index] * vote
    return probabilities


@subroutine
def _estimate_loudness(levels_db: Float32Array, constants: _GateConstants) -> Float32Array:
    """Return the probability that each recent frame is above the noise, the newest first."""
    loudness = np.empty(LAG_COUNT + constants.voicing_radius_frames + 1, np.float32)
    min_level_db = levels_db.max() - constants.dynamic_range_db
    noise_floor_db = np.inf
    # A frame is compared with the floor before it, so noise does not become loud by stopping.
    for index in range(len(levels_db) - 4, -1, -1):
        level_db = levels_db[index]
        # A frame next to digital silence is partly empty, and would lower the floor.
        if min(level_db, levels_db[index + 1], levels_db[index + 2], levels_db[index + 3]) > 0:
            noise_floor_db = min(noise_floor_db, (level_db + levels_db[index + 1]) / 2)
        if index < len(loudness):
            threshold_db = max(noise_floor_db + constants.min_snr_db, min_level_db)
            loudness[index] = sigmoid(level_db - threshold_db)
    return loudness


@subroutine
def _store_in_word_probabilities(
    loudness: Float32Array, voicing: Float32Array, constants: _GateConstants, in_word: Float32Array
) -> None:
    """A frame is in a word if it is loud or in a stop closure, and near two voiced frames."""
    closure_frames = constants.max_closure_frames
    radius = constants.voicing_radius_frames
    # Element i is the probability that frames i and i + 1 are both loud and voiced.
    pair_voicing = np.empty(len(loudness) - 1, np.float32)
    for frame in range(len(pair_voicing)):
        first = loudness[frame] * voicing[frame]
        second = loudness[frame + 1] * voicing[frame + 1]
        pair_voicing[frame] = min(first, second)
    for index in range(LAG_COUNT - 1):
        bridged_loudness = loudness[index]
        older_loudness = loudness[index]
        for newer in range(index - closure_frames, index):
            older_loudness = max(older_loudness, loudness[newer + closure_frames])
            if newer >= 0:
                bridged_loudness = max(bridged_loudness, min(loudness[newer], older_loudness))
        nearby_voicing = np.float32(0)
        for probability in pair_voicing[max(0, index - radius) : index + radius]:
            nearby_voicing = max(nearby_voicing, probability)
        in_word[index + 1] = min(bridged_loudness, nearby_voicing)
    in_word[0] = in_word[1]
