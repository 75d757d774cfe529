"""The methods of the `paper` preset, beside the results in the two papers that describe them.

Gracia et al. find phones by Ward's method with a stopping rule. Naganoor et al. classify frames as
word boundaries with an ensemble, on telephone speech.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import resample_poly

from benchmarks.support.datasets import find_corpus_recordings, load_dataset
from benchmarks.support.scoring import PHONES_20_MS, segment_clips
from benchmarks.support.tables import Row, print_table
from streamseg import preset_settings
from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.features.prosody import FEATURE_NAMES, PROSODIC_FEATURE_NAMES
from streamseg.engine.grid import STEP_SAMPLES
from streamseg.engine.models.baseline import FrameFeatureExtractor
from streamseg.engine.models.ensemble import EnsembleClassifier
from streamseg.engine.posteriors import WORD_BOUNDARY_OUTPUT
from streamseg.engine.scores import VOTING_RULES, combine_probabilities
from streamseg.evaluation import degradation
from streamseg.evaluation.evaluator import Measure, group_by_measure, score_segmentation
from streamseg.evaluation.metrics import (
    Counts,
    compute_over_segmentation_variance,
    count_frames,
    get_reference_times,
    pool_counts,
)
from streamseg.model.loading import load_model
from streamseg.settings import Settings
from streamseg.training.config import TrainingConfig
from streamseg.training.data.corpus import load_augmenter, read_labelled_recordings
from streamseg.training.data.dataset import AugmentedDataset
from streamseg.training.data.scenes import SceneGenerator
from streamseg.training.fitting.baseline import (
    ENSEMBLE_HYPERPARAMETERS,
    balance_classes,
    label_boundary_frames,
)
from streamseg.training.fitting.ensemble import LabelledFeatures, TrainedEnsemble, train_ensemble

#: The R-values of Gracia et al., by stopping rule and by tolerance in milliseconds.
PUBLISHED_R_VALUES = {
    "riemannian": {20: 0.8037, 30: 0.8257, 40: 0.8345},
    "icr": {20: 0.7908, 30: 0.8116, 40: 0.8198},
}
#: The hard-vote F-scores of Naganoor et al., by feature count and by K. Frames within K frames of
#: a boundary are positive.
PUBLISHED_F_SCORES = {
    4: {1: 0.159, 2: 0.215, 3: 0.271, 4: 0.336, 5: 0.383},
    8: {1: 0.221, 2: 0.246, 3: 0.348, 4: 0.402, 5: 0.467},
}
MAX_ABSOLUTE_OVER_SEGMENTATION = 0.2

#: The table's names for the ensemble's classifiers, in the order of their votes.
CLASSIFIER_COLUMNS = ("SVM", "MLP", "Forest")
REPORTED_RULES = ("hard", "soft", "any")
#: The ensemble is trained on one recording in this many from the corpus's `train` directory.
TRAINING_RECORDING_STRIDE = 20
TRAINING_MINUTES = 20


class LabelledFrames(NamedTuple):
    """One recording's features and reference word boundaries."""

    #: Shaped (frames, len(FEATURE_NAMES)).
    features: Float32Array
    #: In seconds.
    boundary_times: Float64Array


def count_hits_per_clip(dataset: str, settings: Settings) -> dict[Measure, list[Counts]]:
    """Segment `dataset`, and return each clip's counts for every tier and default tolerance."""
    return group_by_measure(
        score_segmentation(segmentation, clip.labels)
        for clip, segmentation in segment_clips(load_dataset(dataset), settings)
    )


def format_over_segmentation(per_clip: list[Counts]) -> Row:
    """Return the pooled over-segmentation, its variance, and the fraction of clips in range."""
    fraction_in_range = fmean(
        abs(counts.over_segmentation) <= MAX_ABSOLUTE_OVER_SEGMENTATION for counts in per_clip
    )
    variance = compute_over_segmentation_variance(per_clip)
    return [pool_counts(per_clip).over_segmentation, f"{variance:.3f}", fraction_in_range]


def print_phone_tables() -> None:
    """Print the scores and the over-segmentation of each stopping rule."""
    score_rows = []
    over_segmentation_rows = []
    for rule, published_r_values in PUBLISHED_R_VALUES.items():
        settings = preset_settings("paper", {"phone": {"criterion": rule}})
        sentences = count_hits_per_clip("timit", settings)
        words = count_hits_per_clip("voxangeles", settings)
        for tolerance_ms, published_r_value in published_r_values.items():
            counts = pool_counts(sentences[Measure("phone", tolerance_ms)])
            scores = [counts.recall, counts.over_segmentation, counts.r_value]
            score_rows.append([rule, tolerance_ms, *scores, published_r_value])
        over_segmentation_rows += [
            [rule, "sentences", *format_over_segmentation(sentences[PHONES_20_MS])],
            [rule, "isolated words", *format_over_segmentation(words[PHONES_20_MS])],
        ]
    header = ["Rule", "ms", "Hit rate", "OS", "R-value", "Paper's R"]
    print_table("Stopping rules", header, score_rows)
    header = ["Rule", "Set", "Mean", "Variance", "Within 20%"]
    print_table("Over-segmentation", header, over_segmentation_rows)


def extract_telephone_features(samples: Float32Array) -> Float32Array:
    """Return the frame features of 16 kHz `samples` after a simulated telephone line."""
    narrowband = degradation.simulate_telephone_line(samples)
    upsampled = resample_poly(narrowband, 2, 1).astype(np.float32)
    whole_steps = upsampled[: len(upsampled) // STEP_SAMPLES * STEP_SAMPLES]
    extractor = FrameFeatureExtractor(load_model(preset_settings("paper")).manifest.features)
    return extractor.feed(whole_steps).prosody


def generate_training_frames() -> Iterator[LabelledFrames]:
    """Yield `TRAINING_MINUTES` of clean scenes from the training corpus."""
    config = TrainingConfig(
        find_corpus_recordings("train")[::TRAINING_RECORDING_STRIDE],
        find_corpus_recordings("noise"),
        find_corpus_recordings("rooms"),
        semivowel_rule=True,
    )
    recordings, _ = read_labelled_recordings(config)
    dataset = AugmentedDataset(SceneGenerator(recordings), load_augmenter(config), config.seed)
    for example in dataset.generate_examples(TRAINING_MINUTES, augmentation_probability=0):
        features = extract_telephone_features(example.audio)
        yield LabelledFrames(features, example.find_boundary_times(WORD_BOUNDARY_OUTPUT))


def generate_test_frames() -> Iterator[LabelledFrames]:
    """Yield the frames of each TIMIT sentence."""
    for clip in load_dataset("timit"):
        boundary_times = get_reference_times(clip.labels["word"], clip.duration)
        yield LabelledFrames(extract_telephone_features(clip.samples), boundary_times)


def build_examples(
    recordings: list[LabelledFrames], feature_names: Sequence[str], radius_frames: int
) -> tuple[Float32Array, NDArray[np.bool_]]:
    """Return each frame's named features, and whether a boundary is within `radius_frames`."""
    features = np.concatenate([recording.features for recording in recordings])
    selected_features = features[:, np.isin(FEATURE_NAMES, feature_names)]
    is_boundary = np.concatenate(
        [
            label_boundary_frames(len(recording.features), recording.boundary_times, radius_frames)
            for recording in recordings
        ]
    )
    return np.ascontiguousarray(selected_features), is_boundary


def fit_ensemble(features: Float32Array, is_boundary: NDArray[np.bool_]) -> TrainedEnsemble:
    """Fit the `paper` preset's ensemble to a class-balanced sample of the frames."""
    data = balance_classes(LabelledFeatures(features, is_boundary), seed=0)
    return train_ensemble(data, ENSEMBLE_HYPERPARAMETERS, seed=0)


def predict_probabilities(ensemble: TrainedEnsemble, features: Float32Array) -> list[Float32Array]:
    """Return the frames' probabilities from each classifier, then from `REPORTED_RULES`."""
    votes = EnsembleClassifier(ensemble.to_weights()).predict_probabilities(features)
    combined_votes = [
        np.array(
            [combine_probabilities(frame_votes, VOTING_RULES.index(rule)) for frame_votes in votes]
        )
        for rule in REPORTED_RULES
    ]
    return [*votes.T, *combined_votes]


def print_word_tables() -> None:
    """Print the frame F-scores for each feature set and K, and the last forest's importances."""
    training_frames = list(generate_training_frames())
    test_frames = list(generate_test_frames())
    rows = []
    for feature_names in (PROSODIC_FEATURE_NAMES, FEATURE_NAMES):
        feature_count = len(feature_names)
        for radius_frames, published_score in PUBLISHED_F_SCORES[feature_count].items():
            ensemble = fit_ensemble(*build_examples(training_frames, feature_names, radius_frames))
            features, is_boundary = build_examples(test_frames, feature_names, radius_frames)
            scores = [
                count_frames(probabilities > 0.5, is_boundary).f1
                for probabilities in predict_probabilities(ensemble, features)
            ]
            baseline_score = count_frames(np.ones_like(is_boundary), is_boundary).f1
            rows.append([feature_count, radius_frames, *scores, baseline_score, published_score])
    methods = [*CLASSIFIER_COLUMNS, *(rule.capitalize() for rule in REPORTED_RULES)]
    header = ["Features", "K", *methods, "Always positive", "Paper's hard vote"]
    print_table("Frame F-score", header, rows)
    importances = ensemble.forest.feature_importances_
    print_table("The forest's feature importances at K = 5", FEATURE_NAMES, [importances])


def main() -> None:
    """Print the tables for both papers."""
    print_phone_tables()
    print_word_tables()


if __name__ == "__main__":
    main()
