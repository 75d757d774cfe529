"""Invariants that hold for any settings, and for scores that contradict each other."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

from streamseg import preset_settings
from streamseg.engine.grid import FRAME_SAMPLES, LAG_COUNT, SAMPLE_RATE, STEP_SAMPLES
from streamseg.engine.scores import MAX_CANDIDATE_DELAY_FRAMES, get_lookahead_frames
from streamseg.events import ALL_TIERS, DEFAULT_TIERS
from tests.engine.decoder.support import (
    FLUSH_STEPS,
    create_decoder,
    create_speech_scores,
    decode_scene,
)

CASE_COUNT = 400


class Case(NamedTuple):
    settings: object
    scores: np.ndarray
    sample_count: int
    #: Decoded a step at a time, and for each boundary the samples that preceded its emission.
    boundaries: list
    emission_samples: list


def create_random_settings(rng):
    phone_lookahead = int(rng.choice([5, 7, 12, rng.integers(5, 25)]))
    min_word_lookahead = max(phone_lookahead + 1, 8)
    word_lookahead = int(rng.choice([min_word_lookahead, 25, rng.integers(min_word_lookahead, 26)]))
    thresholds = {tier: {"threshold": rng.uniform(0.05, 0.999)} for tier in DEFAULT_TIERS}
    voting = str(rng.choice(["soft", "hard", "any"]))
    overrides = {
        "phone": {"lookahead": phone_lookahead / 100},
        "word": {"lookahead": word_lookahead / 100, "voting": voting},
        "speech": {
            "hangover": float(rng.choice([0.05, rng.uniform(0.05, 0.4), 0.9])),
            "padding": rng.uniform(0.03, 0.15),
            "max_length": rng.uniform(2, 3),
        },
    }
    return preset_settings("default", thresholds, overrides)


def create_random_scores(rng, settings):
    run_lengths = rng.geometric(1 / rng.choice([3, 15, 80], 40))
    probabilities = np.repeat(rng.choice([0, 0, 0.6, 0.95, 1, 1], len(run_lengths)), run_lengths)
    scores = create_speech_scores(probabilities[: rng.integers(len(probabilities))])
    shape = (len(scores), 3)
    is_perturbed = rng.random((len(scores), LAG_COUNT)) < rng.choice([0, 0.02, 0.3])
    scores["in_word_probabilities"][is_perturbed] = rng.choice([0, 0.6, 1], is_perturbed.sum())
    has_candidate = rng.random(shape) < rng.choice([0.05, 0.3, 1])
    scores["candidate_probabilities"] = has_candidate * rng.uniform(0.05, 0.99, shape)
    delays = rng.uniform(-1, MAX_CANDIDATE_DELAY_FRAMES, shape)
    scores["candidate_lags"] = get_lookahead_frames(settings) + delays
    scores["word_votes"] = rng.random(shape)
    scores["is_gated"] = np.repeat(rng.random(len(scores)) < 0.05, 5)[: len(scores)]
    return scores


def decode_random_case(seed):
    rng = np.random.default_rng(seed)
    settings = create_random_settings(rng)
    scores = create_random_scores(rng, settings)
    step_count = len(scores) - FLUSH_STEPS
    sample_count = step_count * STEP_SAMPLES + int(rng.integers(STEP_SAMPLES))
    decoder = create_decoder(settings, ALL_TIERS)
    boundaries = []
    emission_samples = []
    for step in range(step_count):
        new_boundaries = decoder.decode(scores[step : step + 1])
        boundaries += new_boundaries
        emission_samples += [(step + 1) * STEP_SAMPLES] * len(new_boundaries)
    new_boundaries = decoder.finish(scores[step_count:], sample_count)
    emission_samples += [sample_count - STEP_SAMPLES] * len(new_boundaries)
    return Case(settings, scores, sample_count, boundaries + new_boundaries, emission_samples)


@pytest.fixture(scope="module")
def cases():
    cases = [decode_random_case(seed) for seed in range(CASE_COUNT)]
    assert sum(len(case.boundaries) for case in cases) > 10 * CASE_COUNT
    return cases


def select_tier(case, tier):
    return [boundary for boundary in case.boundaries if boundary.tier == tier]


def get_intervals(case, tier):
    pairs = pairwise(select_tier(case, tier))
    return [(start.sample, end.sample) for start, end in pairs if start.edge != "end"]


def test_block_size_does_not_affect_the_boundaries(cases):
    for case in cases:
        decoder = create_decoder(case.settings, ALL_TIERS)
        boundaries = decoder.decode(case.scores[:-FLUSH_STEPS])
        boundaries += decoder.finish(case.scores[-FLUSH_STEPS:], case.sample_count)
        assert boundaries == case.boundaries


def test_boundaries_are_emitted_within_the_stated_latency(cases):
    for case in cases:
        latency_frames = create_decoder(case.settings, ALL_TIERS).latency_frames
        for boundary, sample in zip(case.boundaries, case.emission_samples, strict=True):
            assert sample - boundary.sample <= latency_frames[boundary.tier] * FRAME_SAMPLES


def test_boundaries_lie_within_the_stream(cases):
    for case in cases:
        assert all(0 <= boundary.sample <= case.sample_count for boundary in case.boundaries)


def test_scores_are_probabilities(cases):
    assert all(0 <= boundary.score <= 1 for case in cases for boundary in case.boundaries)


@pytest.mark.parametrize("tier", ALL_TIERS)
def test_edges_are_paired(cases, tier):
    for case in cases:
        initials = "".join(boundary.edge[0] for boundary in select_tier(case, tier))
        assert re.fullmatch("(sb*e)*", initials)


@pytest.mark.parametrize("tier", ALL_TIERS)
def test_samples_increase_within_a_tier(cases, tier):
    for case in cases:
        assert (np.diff([boundary.sample for boundary in select_tier(case, tier)]) > 0).all()


def test_no_utterance_exceeds_max_length(cases):
    for case in cases:
        max_samples = case.settings.speech.max_length * SAMPLE_RATE + FRAME_SAMPLES
        assert all(end - start <= max_samples for start, end in get_intervals(case, "speech"))


@pytest.mark.parametrize("tier", ["word", "syllable", "phone"])
def test_units_lie_inside_speech(cases, tier):
    for case in cases:
        speech = select_tier(case, "speech")
        starts = [boundary.sample for boundary in speech if boundary.edge == "start"]
        ends = [boundary.sample for boundary in speech if boundary.edge == "end"]
        for start, end in get_intervals(case, tier):
            assert any(a <= start and end <= b for a, b in zip(starts, ends, strict=True))


def test_selecting_one_tier_does_not_change_its_boundaries():
    def decode_words(tiers):
        boundaries = decode_scene(
            300, [(50, 150)], phones={100: 0.9}, words={101: 0.9}, tiers=tiers
        )
        return [boundary for boundary in boundaries if boundary.tier == "word"]

    assert decode_words(["word"]) == decode_words(DEFAULT_TIERS) != []
