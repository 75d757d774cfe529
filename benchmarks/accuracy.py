"""Word and phone boundaries: scores, latency and calibration of each preset, beside PocketSphinx.

Every preset runs at its default settings. `benchmarks.meetings` and `benchmarks.turns` score the
speech tier.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.support import datasets
from benchmarks.support.datasets import Clip, load_dataset
from benchmarks.support.scoring import (
    PHONES_20_MS,
    WORDS_20_MS,
    WORDS_50_MS,
    SegmentedClip,
    score_clips,
    score_times,
    segment_clips,
)
from benchmarks.support.sphinx import COMMIT_DELAY_SECONDS, SphinxSegmenter
from benchmarks.support.tables import Row, print_columns, print_table
from streamseg import Segmenter, preset_settings, segment
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.evaluation.evaluator import Measure
from streamseg.evaluation.metrics import (
    count_boundaries,
    get_reference_times,
    match_boundaries,
    pool_counts,
)
from streamseg.events import Tier
from streamseg.settings import PRESETS, Settings

WORD_TOLERANCE_SECONDS = 0.05
PHONE_TOLERANCE_SECONDS = 0.02
#: Reference words that are at least this far apart have an `end` and a `start`, not one `both`.
MIN_PAUSE_SECONDS = 0.1
LONG_STREAM_SECONDS = 3600
LATENCY_BLOCK_SAMPLES = SAMPLE_RATE // 100
#: A noise is stationary if the standard deviation of its block levels is less than this.
MAX_STATIONARY_DEVIATION_DB = 3.0
LEVEL_BLOCK_SAMPLES = SAMPLE_RATE // 4
CALIBRATION_BIN_EDGES = (0.5, 0.7, 0.9)
CALIBRATED_PRESETS = ("default", "accurate")
#: PocketSphinx is scored at the best of these constant time shifts. streamseg is not shifted.
PEER_SHIFTS_SECONDS = np.arange(-0.02, 0.021, 0.005)

DATASET_LOADERS: dict[str, Callable[[], list[Clip]]] = {
    "timit": partial(load_dataset, "timit"),
    "voxangeles": partial(load_dataset, "voxangeles"),
    "emodb": partial(load_dataset, "emodb"),
    "timit-noise": datasets.build_noisy_timit,
    "timit-telephone": datasets.build_telephone_timit,
    "timit-attenuated": datasets.build_attenuated_timit,
    "timit-reverberant": datasets.build_reverberant_timit,
    "timit-concatenated": lambda: [datasets.build_timit_stream(max_gain_db=10)],
}

#: The dataset and the measure of each row of boundary scores.
BOUNDARY_ROWS = {
    "TIMIT phones, R-value": ("timit", PHONES_20_MS),
    "VoxAngeles phones, R-value": ("voxangeles", PHONES_20_MS),
    "TIMIT words, F1 at 20 ms": ("timit", WORDS_20_MS),
    "TIMIT words, F1 at 50 ms": ("timit", WORDS_50_MS),
    "The same in unseen noise at 10 dB SNR": ("timit-noise", WORDS_50_MS),
    "The same over a telephone line": ("timit-telephone", WORDS_50_MS),
    "The same attenuated by 26 dB": ("timit-attenuated", WORDS_50_MS),
    "The same in reverberant rooms": ("timit-reverberant", WORDS_50_MS),
    "The same concatenated, with speaker and level changes": ("timit-concatenated", WORDS_50_MS),
    "German phones, R-value": ("emodb", PHONES_20_MS),
    "German words, F1 at 50 ms": ("emodb", WORDS_50_MS),
}


class LongStreamScores(NamedTuple):
    """Word F1 at 50 ms on the same audio, at the start of a stream and after an hour of it."""

    initial_f1: float
    final_f1: float


@cache
def segment_dataset(settings: Settings, dataset: str) -> list[SegmentedClip]:
    """Segment a dataset of `DATASET_LOADERS`. The result is cached, for several measures."""
    return segment_clips(DATASET_LOADERS[dataset](), settings)


def measure_boundary_score(settings: Settings, dataset: str, measure: Measure) -> float:
    """Return the R-value of phones or the F1 of words on a dataset of `DATASET_LOADERS`."""
    return score_clips(segment_dataset(settings, dataset), measure)


def measure_first_second_f1(settings: Settings) -> float:
    """Return the word F1 at 50 ms in the first second of each TIMIT sentence."""
    counts = []
    for clip, result in segment_dataset(settings, "timit"):
        times = result.times("word")
        reference = get_reference_times(clip.labels["word"], clip.duration)
        counts.append(
            count_boundaries(times[times < 1], reference[reference < 1], WORD_TOLERANCE_SECONDS)
        )
    return pool_counts(counts).f1


def measure_long_stream(settings: Settings) -> LongStreamScores:
    """Loop TIMIT through one segmenter, and score the first and the last repetition."""
    clip = datasets.build_timit_stream()
    reference = get_reference_times(clip.labels["word"], clip.duration)
    segmenter = Segmenter(settings=settings)
    f1_scores = []
    while segmenter.position < (LONG_STREAM_SECONDS + clip.duration) * SAMPLE_RATE:
        offset_seconds = segmenter.position / SAMPLE_RATE
        boundaries = segmenter.feed(clip.samples)
        times = np.array([boundary.time for boundary in boundaries if boundary.tier == "word"])
        counts = count_boundaries(times - offset_seconds, reference, WORD_TOLERANCE_SECONDS)
        f1_scores.append(counts.f1)
    return LongStreamScores(f1_scores[0], f1_scores[-1])


def measure_edge_accuracy(settings: Settings) -> float:
    """Return the fraction of TIMIT word hits whose `edge` is that of the nearest reference."""
    is_correct = []
    for clip, result in segment_dataset(settings, "timit"):
        starts = np.array([word.start for word in clip.labels["word"]])
        ends = np.array([word.end for word in clip.labels["word"]])
        is_pause = starts[1:] - ends[:-1] >= MIN_PAUSE_SECONDS
        start_edges = np.where([True, *is_pause], "start", "both")
        end_edges = np.where([*is_pause, True], "end", "both")
        reference_times = np.concatenate([starts, ends])
        reference_edges = np.concatenate([start_edges, end_edges])
        for boundary in result.boundaries:
            distances = np.abs(reference_times - boundary.time)
            if boundary.tier == "word" and distances.min() <= WORD_TOLERANCE_SECONDS:
                is_correct.append(reference_edges[distances.argmin()] == boundary.edge)
    return float(np.mean(is_correct))


def is_stationary(noise: Float32Array) -> bool:
    """Return whether the level of 16 kHz `noise` is nearly constant."""
    block_count = len(noise) // LEVEL_BLOCK_SAMPLES
    blocks = noise[: block_count * LEVEL_BLOCK_SAMPLES].reshape(block_count, LEVEL_BLOCK_SAMPLES)
    levels_db = 10 * np.log10(blocks.var(axis=1) + 1e-12)
    return bool(levels_db.std() < MAX_STATIONARY_DEVIATION_DB)


def measure_false_word_rate(settings: Settings, *, stationary: bool) -> float:
    """Return the word boundaries per minute in the stationary noises, or in the other noises."""
    noises = [noise for noise in datasets.load_noises() if is_stationary(noise) == stationary]
    results = [segment(noise, SAMPLE_RATE, settings=settings) for noise in noises]
    boundary_count = sum(len(result.times("word")) for result in results)
    return 60 * boundary_count / sum(result.duration for result in results)


def measure_latency(settings: Settings) -> dict[Tier, float]:
    """Return each tier's 99th percentile of the seconds of audio consumed past a boundary."""
    samples = datasets.build_timit_stream().samples
    segmenter = Segmenter(settings=settings)
    delays: defaultdict[Tier, list[int]] = defaultdict(list)
    for block in datasets.split_into_blocks(samples, LATENCY_BLOCK_SAMPLES):
        for boundary in segmenter.feed(block):
            delays[boundary.tier].append(segmenter.position - boundary.sample)
    return {tier: float(np.percentile(values, 99)) / SAMPLE_RATE for tier, values in delays.items()}


def measure_preset(settings: Settings) -> dict[str, object]:
    """Return one preset's column of the main table, by row name."""
    column: dict[str, object] = {
        name: measure_boundary_score(settings, dataset, measure)
        for name, (dataset, measure) in BOUNDARY_ROWS.items()
    }
    column["Word hits with the correct `edge`"] = measure_edge_accuracy(settings)
    for name, stationary in (("stationary", True), ("non-stationary", False)):
        rate = measure_false_word_rate(settings, stationary=stationary)
        column[f"Word events per minute in {name} noise"] = f"{rate:.1f}"
    # An hour of audio is too expensive for `accurate`. Its windows carry no state from one to the
    # next, and their length determines its latency.
    if settings.preset != "accurate":
        long_stream = measure_long_stream(settings)
        latency = measure_latency(settings)
        column |= {
            "Words in a stream's first second": measure_first_second_f1(settings),
            "Words in the first minutes of a long stream": long_stream.initial_f1,
            "The same audio after an hour": long_stream.final_f1,
            "Latency of phones, ms": round(1000 * latency["phone"]),
            "Latency of words, ms": round(1000 * latency["word"]),
        }
    return column


def measure_calibration(settings: Settings, tier: Tier, tolerance_seconds: float) -> list[str]:
    """Return "mean score / precision" on TIMIT for each bin of `CALIBRATION_BIN_EDGES`."""
    scores_by_bin = defaultdict(list)
    hits_by_bin = defaultdict(list)
    for clip, result in segment_dataset(settings, "timit"):
        scores = [boundary.score for boundary in result.boundaries if boundary.tier == tier]
        reference = get_reference_times(clip.labels[tier], result.duration)
        hits = match_boundaries(result.times(tier), reference, tolerance_seconds)
        for score, is_hit in zip(scores, hits, strict=True):
            bin_index = int(np.digitize(score, CALIBRATION_BIN_EDGES))
            scores_by_bin[bin_index].append(score)
            hits_by_bin[bin_index].append(is_hit)
    return [
        f"{fmean(scores_by_bin[index]):.2f} / {fmean(hits_by_bin[index]):.2f}"
        for index in range(len(CALIBRATION_BIN_EDGES) + 1)
    ]


def generate_calibration_rows(presets: list[str]) -> Iterator[Row]:
    """Yield the word and phone calibration of each of `presets` that is calibrated."""
    tolerances: dict[Tier, float] = {
        "word": WORD_TOLERANCE_SECONDS,
        "phone": PHONE_TOLERANCE_SECONDS,
    }
    for preset in presets:
        if preset in CALIBRATED_PRESETS:
            for tier, tolerance_seconds in tolerances.items():
                cells = measure_calibration(preset_settings(preset), tier, tolerance_seconds)
                yield [f"`{preset}` {tier}s", *cells]


def score_at_best_shift(times_per_clip: list[list[float]], measure: Measure) -> float:
    """Return the best score over `PEER_SHIFTS_SECONDS` of a peer's boundary times on TIMIT."""
    clips = load_dataset("timit")
    return max(
        score_times(clips, (np.array(times) + shift for times in times_per_clip), measure)
        for shift in PEER_SHIFTS_SECONDS
    )


def generate_sphinx_rows() -> Iterator[Row]:
    """Yield PocketSphinx's live and whole-sentence scores for each TIMIT row."""
    for tier, delay_seconds in COMMIT_DELAY_SECONDS.items():
        segmenter = SphinxSegmenter(tier)
        results = [segmenter.find_boundaries(clip.samples) for clip in load_dataset("timit")]
        live_times = [result.live for result in results]
        final_times = [result.final for result in results]
        for name, (dataset, measure) in BOUNDARY_ROWS.items():
            if dataset == "timit" and measure.tier == tier:
                yield [
                    name,
                    round(1000 * delay_seconds),
                    score_at_best_shift(live_times, measure),
                    score_at_best_shift(final_times, measure),
                ]


def main() -> None:
    """Print the tables of scores and calibration, and PocketSphinx's if no preset is named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "presets", nargs="*", choices=PRESETS, help="score only these, without PocketSphinx"
    )
    requested_presets = parser.parse_args().presets
    presets = requested_presets or list(PRESETS)

    columns = {f"`{preset}`": measure_preset(preset_settings(preset)) for preset in presets}
    print_columns("Presets", "Measure", columns)
    header = ["Score", "under 0.5", "0.5 to 0.7", "0.7 to 0.9", "over 0.9"]
    print_table("Calibration: mean score / precision", header, generate_calibration_rows(presets))
    if not requested_presets:
        header = ["Measure", "Commit delay, ms", "Live", "Whole sentence"]
        print_table("PocketSphinx", header, generate_sphinx_rows())


if __name__ == "__main__":
    main()
