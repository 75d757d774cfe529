"""Synthetic scores, and a decoder with no model. Positions are in frames of 10 ms."""

import numpy as np

from streamseg import preset_settings
from streamseg.engine.decoder.decoder import Decoder
from streamseg.engine.grid import FRAME_SAMPLES, FRAMES_PER_STEP, LAG_COUNT, SAMPLE_RATE
from streamseg.engine.parameters import DecoderParameters, Thresholds
from streamseg.engine.scores import PHONE_TIER, WORD_TIER, create_scores, get_lookahead_frames
from streamseg.events import DEFAULT_TIERS

#: The steps of silence that the engine appends to a stream.
FLUSH_STEPS = LAG_COUNT // FRAMES_PER_STEP + 2
THRESHOLDS = Thresholds(speech=0.9, word=0.5, syllable=0.5, phone=0.5)
#: With these weights, a phone candidate's score is its probability.
PARAMETERS = DecoderParameters(
    phone_bias=0,
    phone_peak_weight=1,
    phone_ward_weight=0,
    phone_rate_weight=0,
    phone_rate_offset=2,
    phone_rate_time_constant_frames=100,
    syllable_bias=0,
    syllable_peak_weight=1,
    unit_start_threshold=0.5,
    unit_continue_threshold=0.7,
    probe_offset_frames=3,
    forced_start_threshold=0.99,
    forced_end_threshold=0.4,
    forced_score=0.3,
    min_unit_frames=0.9,
    snap_radius_frames=2,
    speech_onset_threshold=0.5,
    speech_continue_threshold=0.8,
    stable_lag=6,
    speech_resume_threshold=0.5,
    hangover_extension_frames=6,
    min_utterance_gap_frames=3,
    split_length_fraction=0.8,
    speech_probability_lag=2,
)


def create_decoder(settings, tiers):
    return Decoder(PARAMETERS, THRESHOLDS, settings, SAMPLE_RATE, tiers=tiers)


def create_speech_scores(in_word_probabilities):
    """Return scores with these probabilities at every lag, followed by FLUSH_STEPS of silence."""
    step_count = len(in_word_probabilities) // FRAMES_PER_STEP + FLUSH_STEPS
    padded = np.pad(in_word_probabilities, (LAG_COUNT, (FLUSH_STEPS + 1) * FRAMES_PER_STEP))
    step_ends = LAG_COUNT + FRAMES_PER_STEP * np.arange(1, step_count + 1)
    scores = create_scores(step_count)
    scores["in_word_probabilities"] = padded[step_ends[:, None] - np.arange(LAG_COUNT)]
    return scores


def decode_scene(
    frame_count, intervals, *, phones=None, words=None, tiers=DEFAULT_TIERS, **overrides
):
    """Decode speech `intervals`. `phones` and `words` map positions to probabilities."""
    settings = preset_settings("default", overrides)
    in_word_probabilities = np.zeros(frame_count)
    for start, end in intervals:
        in_word_probabilities[start:end] = 1
    scores = create_speech_scores(in_word_probabilities)
    for tier, candidates in ((PHONE_TIER, phones), (WORD_TIER, words)):
        lookahead = get_lookahead_frames(settings)[tier]
        for position, votes in (candidates or {}).items():
            step_count = int(np.ceil((position + lookahead) / FRAMES_PER_STEP))
            step_scores = scores[step_count - 1]
            step_scores.candidate_lags[tier] = step_count * FRAMES_PER_STEP - position
            step_scores.candidate_probabilities[tier] = np.mean(votes)
            if tier == WORD_TIER:
                step_scores.word_votes = votes
    decoder = create_decoder(settings, tiers)
    boundaries = decoder.decode(scores[:-FLUSH_STEPS])
    return boundaries + decoder.finish(scores[-FLUSH_STEPS:], frame_count * FRAME_SAMPLES)


def get_edges(boundaries, tier):
    return [
        (boundary.edge, boundary.sample / FRAME_SAMPLES)
        for boundary in boundaries
        if boundary.tier == tier
    ]
