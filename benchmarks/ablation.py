"""What Ward's method, its stopping rule and the ensemble vote each add to the `default` preset.

The network runs once on each dataset. A variant edits the recorded scores or the decoder's weights,
and replays the decoder. Each variant is scored at its own best threshold on each dataset, so that
none gains from better tuning.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from benchmarks.support.datasets import Clip, build_noisy_timit, load_dataset
from benchmarks.support.scoring import PHONES_20_MS, WORDS_20_MS, WORDS_50_MS, score_times
from benchmarks.support.tables import print_columns
from streamseg import preset_settings
from streamseg.arrays import Float32Array
from streamseg.engine.pipeline import AcousticModel
from streamseg.engine.posteriors import Posteriors
from streamseg.engine.scores import CLASSIFIER_NAMES, VOTING_RULES, WORD_TIER, Scores
from streamseg.engine.stages.ward import WardStage
from streamseg.evaluation.evaluator import Measure
from streamseg.evaluation.replay import Replay
from streamseg.events import DEFAULT_TIERS
from streamseg.model.assembly import build_acoustic_model
from streamseg.model.loading import load_model
from streamseg.settings import Settings

type RecordedClips = list[tuple[Clip, Replay]]

MODEL = load_model(preset_settings())
THRESHOLDS = np.linspace(0.05, 0.95, 19).tolist()

DEFAULT_STOPPING_RULE = "the Riemannian stopping rule"
#: The `phone` settings of the other rules that stop Ward's merging. No clip is as long as this
#: `refresh`, so the initial cut is never updated.
ALTERNATIVE_STOPPING_RULES: dict[str, Mapping[str, object]] = {
    "the ICR stopping rule": {"criterion": "icr"},
    "a fixed cut": {"refresh": 10.0},
}

# The fields of the engine's score records that the variants read or replace.
WARD_FIELD = "ward_log_ratio"
VOTES_FIELD = "word_votes"
PEAK_FIELD = "candidate_probabilities"

# Overrides of the decoder weights in the manifest.
NO_WARD_WEIGHTS = {"phone_ward_weight": 0.0}
NO_WARD_OR_RATE_WEIGHTS = {"phone_ward_weight": 0.0, "phone_rate_weight": 0.0}
WARD_ONLY_WEIGHTS = {
    "phone_bias": 0.0,
    "phone_peak_weight": 0.0,
    "phone_ward_weight": 1.0,
    "phone_rate_weight": 0.0,
}


class WardRecorder:
    """A stage that runs Ward's method with other settings, without modifying the shared scores.

    Attributes:
        strengths: the boundary strengths from each call of `update_scores`.
    """

    def __init__(self, settings: Settings) -> None:
        stages = build_acoustic_model(MODEL, settings, ["phone"]).stages
        (self._stage,) = (stage for stage in stages if isinstance(stage, WardStage))
        self.strengths: list[Float32Array] = []

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Run the stage on a copy of `scores`, and append its output to `strengths`."""
        scores_copy = scores.copy()
        self._stage.update_scores(posteriors, scores_copy)
        self.strengths.append(scores_copy[WARD_FIELD])


def join_scores(replay: Replay) -> Scores:
    """Return a copy of all scores in `replay`, including those from the end of the stream."""
    return np.concatenate([replay.scores, replay.final_scores])


def replace_field(replay: Replay, field: str, values: Float32Array) -> Replay:
    """Return a copy of `replay` with `values`, one row for each of `join_scores`, in `field`."""
    scores = join_scores(replay)
    scores[field] = values
    stream_scores, final_scores = np.split(scores, [len(replay.scores)])
    return replace(replay, scores=stream_scores, final_scores=final_scores)


def record_clips(clips: Iterable[Clip]) -> dict[str, RecordedClips]:
    """Record the scores under each stopping rule, with one run of the network for each clip."""
    recorded: dict[str, RecordedClips] = {
        rule: [] for rule in (DEFAULT_STOPPING_RULE, *ALTERNATIVE_STOPPING_RULES)
    }
    for clip in clips:
        recorders = {
            rule: WardRecorder(preset_settings("default", {"phone": phone_settings}))
            for rule, phone_settings in ALTERNATIVE_STOPPING_RULES.items()
        }
        base_model = build_acoustic_model(MODEL, preset_settings(), DEFAULT_TIERS)
        model = AcousticModel(base_model.front_end, [*base_model.stages, *recorders.values()])
        replay = Replay.from_audio([clip.samples], clip.sample_rate, model)
        recorded[DEFAULT_STOPPING_RULE].append((clip, replay))
        for rule, recorder in recorders.items():
            strengths = np.concatenate(recorder.strengths)
            recorded[rule].append((clip, replace_field(replay, WARD_FIELD, strengths)))
    return recorded


def replace_votes(recorded: RecordedClips, field: str, column: int) -> RecordedClips:
    """Return copies in which every classifier's vote is one column of the score `field`."""
    return [
        (clip, replace_field(replay, VOTES_FIELD, join_scores(replay)[field][:, [column]]))
        for clip, replay in recorded
    ]


def score_at_best_threshold(
    recorded: RecordedClips,
    measure: Measure,
    *,
    voting: str = "soft",
    decoder_weights: Mapping[str, float] | None = None,
) -> float:
    """Return the best R-value of phones or F1 of words over `THRESHOLDS`."""
    decoder = MODEL.manifest.decoder.model_copy(update=decoder_weights)
    manifest = MODEL.manifest.model_copy(update={"decoder": decoder})
    tier = measure.tier
    clips = [clip for clip, _ in recorded]
    scores = []
    for threshold in THRESHOLDS:
        settings = preset_settings(
            "default", {"word": {"voting": voting}}, {tier: {"threshold": threshold}}
        )
        times = (replay.decode(manifest, settings, [tier]).times(tier) for _, replay in recorded)
        scores.append(score_times(clips, times, measure))
    return max(scores)


def score_phone_variants(recorded_by_rule: dict[str, RecordedClips]) -> dict[str, float]:
    """Return the phone R-value of each variant on one dataset, by row name."""

    def score_variant(rule: str, weights: Mapping[str, float] | None = None) -> float:
        recorded = recorded_by_rule[rule]
        return score_at_best_threshold(recorded, PHONES_20_MS, decoder_weights=weights)

    column = {"Full model": score_variant(DEFAULT_STOPPING_RULE)}
    for rule in ALTERNATIVE_STOPPING_RULES:
        column[f"With {rule}"] = score_variant(rule)
    column["No Ward"] = score_variant(DEFAULT_STOPPING_RULE, NO_WARD_WEIGHTS)
    column["No Ward and no phone rate"] = score_variant(
        DEFAULT_STOPPING_RULE, NO_WARD_OR_RATE_WEIGHTS
    )
    for rule in recorded_by_rule:
        column[f"Peaks scored by Ward only, with {rule}"] = score_variant(rule, WARD_ONLY_WEIGHTS)
    return column


def score_word_variants(recorded: RecordedClips, measure: Measure) -> dict[str, float]:
    """Return the word F1 of each variant on one dataset, by row name."""
    column = {
        f"`{voting}` vote": score_at_best_threshold(recorded, measure, voting=voting)
        for voting in VOTING_RULES
    }
    for index, name in enumerate(CLASSIFIER_NAMES):
        single_classifier = replace_votes(recorded, VOTES_FIELD, index)
        column[f"Only the {name} classifier"] = score_at_best_threshold(single_classifier, measure)
    column["No vote"] = score_at_best_threshold(
        replace_votes(recorded, PEAK_FIELD, WORD_TIER), measure
    )
    return column


def main() -> None:
    """Print the phone table, and a word table for each tolerance."""
    sentences = {
        "TIMIT": record_clips(load_dataset("timit")),
        "TIMIT in noise": record_clips(build_noisy_timit()),
        "EmoDB": record_clips(load_dataset("emodb")),
    }
    # VoxAngeles has isolated words, so no word boundary inside speech for the vote to decide.
    isolated_words = {"VoxAngeles": record_clips(load_dataset("voxangeles"))}

    phone_columns = {
        dataset: score_phone_variants(recorded_by_rule)
        for dataset, recorded_by_rule in (sentences | isolated_words).items()
    }
    print_columns("Phones, R-value at 20 ms", "Variant", phone_columns)
    for measure in (WORDS_20_MS, WORDS_50_MS):
        word_columns = {
            dataset: score_word_variants(recorded_by_rule[DEFAULT_STOPPING_RULE], measure)
            for dataset, recorded_by_rule in sentences.items()
        }
        print_columns(f"Words, F1 at {measure.tolerance} ms", "Variant", word_columns)


if __name__ == "__main__":
    main()
