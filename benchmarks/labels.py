"""Phone label accuracy on TIMIT, and syllables on EmoDB beside Praat's intensity peaks."""

from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import parselmouth
from scipy.signal import find_peaks

from benchmarks.support.datasets import Clip, find_corpus_recordings, load_dataset
from benchmarks.support.tables import print_columns
from streamseg import preset_settings, segment
from streamseg.evaluation.corpus import load_reference_labels
from streamseg.evaluation.metrics import count_boundaries, get_reference_times, pool_counts
from streamseg.labels.phones import PHONES
from streamseg.settings import Settings

#: The nearest label in `PHONES` for each TIMIT label that it lacks. The flap, `dx`, has none.
NEAREST_LABELS = {
    "ax": "ah",
    "ax-h": "ah",
    "axr": "er",
    "ix": "ih",
    "ux": "uw",
    "hv": "hh",
    "el": "l",
    "em": "m",
    "en": "n",
    "nx": "n",
    "eng": "ng",
}
#: The remainder of the standard folding to 39 classes (Lee and Hon 1989).
FOLDED_LABELS = {
    "ao": "aa",
    "zh": "sh",
    **dict.fromkeys(["", "pau", "epi", "pcl", "tcl", "kcl", "bcl", "dcl", "gcl"], "sil"),
}
#: The standard folding excludes it.
GLOTTAL_STOP = "q"
BROAD_CLASSES = {label: phone.broad_class for label, phone in PHONES.items()} | {"dx": "stop"}

SYLLABLE_TOLERANCE_SECONDS = 0.05
COUNT_ERROR_ROW = "Syllable count error"

# The parameters of the syllable nucleus detector of de Jong and Wempe (2009).
MIN_PITCH_HZ = 50
MIN_PEAK_PROMINENCE_DB = 2
#: Relative to the 99th percentile of the intensity.
SILENCE_THRESHOLD_DB = -25


class LabelScores(NamedTuple):
    """The fractions of reference phones whose label is correct."""

    #: After folding to 39 classes.
    phone_accuracy: float
    #: In five broad classes.
    broad_class_accuracy: float


class SyllableScores(NamedTuple):
    """Scores of the syllable tier, as fractions."""

    #: Of the boundaries, at `SYLLABLE_TOLERANCE_SECONDS`.
    f1: float
    #: The mean over sentences of the absolute relative error in the syllable count.
    count_error: float


def collect_label_pairs(settings: Settings) -> list[tuple[str, str]]:
    """Return the reference and the predicted label at the midpoint of each TIMIT phone.

    The reference excludes the silence at both ends of a sentence.
    """
    pairs = []
    for clip in load_dataset("timit"):
        result = segment(clip.samples, clip.sample_rate, settings=settings, tiers=["phone"])
        times = result.times("phone")
        # The label after n boundaries is at index n.
        predictions = ["", *(boundary.label for boundary in result.boundaries)]
        for start, end, label in clip.labels["phone"]:
            if label != GLOTTAL_STOP:
                prediction = predictions[times.searchsorted((start + end) / 2)]
                pairs.append((NEAREST_LABELS.get(label, label), prediction))
    return pairs


def measure_label_scores(settings: Settings) -> LabelScores:
    """Score the phone labels on TIMIT."""
    pairs = collect_label_pairs(settings)
    phone_accuracy = fmean(
        FOLDED_LABELS.get(reference, reference) == FOLDED_LABELS.get(prediction, prediction)
        for reference, prediction in pairs
    )
    broad_class_accuracy = fmean(
        BROAD_CLASSES[reference] == BROAD_CLASSES.get(prediction)
        for reference, prediction in pairs
        if reference in BROAD_CLASSES
    )
    return LabelScores(phone_accuracy, broad_class_accuracy)


@cache
def load_syllable_dataset() -> list[Clip]:
    """Load EmoDB with its authors' syllable labels."""
    paths = find_corpus_recordings("dev/emodb")
    return [
        clip._replace(labels=load_reference_labels(path, {"syllable": "syllables"}))
        for clip, path in zip(load_dataset("emodb"), paths, strict=True)
    ]


def compute_count_error(clip: Clip, syllable_count: int) -> float:
    """Return the absolute error of `syllable_count`, relative to the reference count of `clip`."""
    return abs(syllable_count / len(clip.labels["syllable"]) - 1)


def measure_syllable_scores(settings: Settings) -> SyllableScores:
    """Score the syllable tier on EmoDB."""
    counts = []
    count_errors = []
    for clip in load_syllable_dataset():
        result = segment(clip.samples, clip.sample_rate, settings=settings, tiers=["syllable"])
        times = result.times("syllable")
        reference = get_reference_times(clip.labels["syllable"], result.duration)
        counts.append(count_boundaries(times, reference, SYLLABLE_TOLERANCE_SECONDS))
        count_errors.append(compute_count_error(clip, len(result.intervals("syllable"))))
    return SyllableScores(pool_counts(counts).f1, fmean(count_errors))


def count_praat_nuclei(clip: Clip) -> int:
    """Count the voiced peaks of Praat's intensity contour (de Jong and Wempe 2009)."""
    sound = parselmouth.Sound(clip.samples.astype(float), clip.sample_rate)
    intensity = sound.to_intensity(MIN_PITCH_HZ)
    pitch = sound.to_pitch()
    levels_db = intensity.values[0]
    min_level_db = np.quantile(levels_db, 0.99) + SILENCE_THRESHOLD_DB
    peaks, _ = find_peaks(levels_db, height=min_level_db, prominence=MIN_PEAK_PROMINENCE_DB)
    return sum(bool(np.isfinite(pitch.get_value_at_time(time))) for time in intensity.xs()[peaks])


def measure_preset(settings: Settings) -> dict[str, float]:
    """Return one preset's column, by row name."""
    label_scores = measure_label_scores(settings)
    syllable_scores = measure_syllable_scores(settings)
    return {
        "Phone label accuracy, 39 classes": label_scores.phone_accuracy,
        "Phone label accuracy, 5 broad classes": label_scores.broad_class_accuracy,
        "Syllables, F1 at 50 ms": syllable_scores.f1,
        COUNT_ERROR_ROW: syllable_scores.count_error,
    }


def main() -> None:
    """Print the table for the presets that label phones, and for Praat."""
    presets = ("default", "low-latency", "accurate")
    columns = {f"`{preset}`": measure_preset(preset_settings(preset)) for preset in presets}
    praat_error = fmean(
        compute_count_error(clip, count_praat_nuclei(clip)) for clip in load_syllable_dataset()
    )
    columns["Praat"] = {COUNT_ERROR_ROW: praat_error}
    print_columns("Labels and syllables", "Measure", columns)


if __name__ == "__main__":
    main()
