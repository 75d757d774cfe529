"""Score the live engine's boundaries against reference labels."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from streamseg.annotations.intervals import Annotation, Interval
from streamseg.errors import AudioError, TruncatedAudioError
from streamseg.evaluation.corpus import load_reference_labels, validate_label_duration
from streamseg.evaluation.metrics import (
    Counts,
    compute_over_segmentation_variance,
    count_boundaries,
    count_speech,
    get_reference_times,
    pool_counts,
)
from streamseg.evaluation.replay import Replay
from streamseg.events import ALL_TIERS, Tier
from streamseg.model.assembly import build_acoustic_model
from streamseg.model.loading import load_model
from streamseg.offline import Segmentation
from streamseg.settings import Settings
from streamseg.sources.file import open_audio
from streamseg.sources.options import SourceOptions

DEFAULT_TOLERANCES_MS = (20, 30, 40, 50)


class Measure(NamedTuple):
    """A tier, and the tolerance at which it is scored."""

    tier: Tier
    #: In milliseconds; None for speech, which is scored on frames.
    tolerance: int | None


type FileCounts = dict[Measure, Counts]


def score_segmentation(
    segmentation: Segmentation,
    labels: Annotation,
    tolerances: Iterable[int] = DEFAULT_TOLERANCES_MS,
) -> FileCounts:
    """Return the counts of each tier in `labels`, at each of `tolerances` in milliseconds."""
    file_counts: FileCounts = {}
    for tier, intervals in labels.items():
        if tier == "speech":
            utterances = [Interval(start, end) for start, end in segmentation.intervals(tier)]
            counts = count_speech(utterances, intervals, segmentation.duration)
            file_counts[Measure(tier, None)] = counts
            continue
        detected_times = segmentation.times(tier)
        reference_times = get_reference_times(intervals, segmentation.duration)
        for tolerance_ms in tolerances:
            counts = count_boundaries(detected_times, reference_times, tolerance_ms / 1000)
            file_counts[Measure(tier, tolerance_ms)] = counts
    return file_counts


@dataclass(frozen=True)
class Evaluator:
    """Scores recordings against the label files beside them.

    The fields, in this order, are part of the fingerprint that `--resume` journals store.
    """

    settings: Settings
    #: In milliseconds.
    tolerances: tuple[int, ...] = DEFAULT_TOLERANCES_MS
    #: 1-based; None mixes all channels.
    channel: int | None = None
    #: The names of TextGrid tiers that are not recognized automatically.
    tier_names: Mapping[Tier, str] = field(default_factory=dict)
    #: 1-based; None selects the default audio track.
    track: int | None = None

    def score_file(self, path: Path) -> FileCounts:
        """Segment and score the recording at `path`. Raises the errors of `record_replay`."""
        replay, labels = self.record_replay(path, self.settings)
        manifest = load_model(self.settings).manifest
        segmentation = replay.decode(manifest, self.settings, labels)
        return score_segmentation(segmentation, labels, self.tolerances)

    def record_replay(self, path: Path, settings: Settings) -> tuple[Replay, Annotation]:
        """Run the acoustic model with `settings` on a recording, for its labelled tiers.

        Returns:
            The model's scores and the reference labels.

        Raises:
            AudioError: the recording is unreadable, truncated or corrupt.
            LabelError: its labels are missing, invalid or longer than the audio.
        """
        with open_audio(path, SourceOptions(channel=self.channel, track=self.track)) as audio:
            labels = load_reference_labels(path, self.tier_names)
            acoustic_model = build_acoustic_model(load_model(settings), settings, labels)
            try:
                replay = Replay.from_audio(audio.blocks, audio.sample_rate, acoustic_model)
            except TruncatedAudioError:
                raise AudioError(f"{path} is truncated or corrupt, so it is not scored") from None
        validate_label_duration(path, labels, replay.duration)
        return replay, labels


def group_by_measure(files: Iterable[FileCounts]) -> dict[Measure, list[Counts]]:
    """Return each measure's per-file counts, ordered by tier and then by tolerance."""
    groups: dict[Measure, list[Counts]] = {}
    for file_counts in files:
        for measure, counts in file_counts.items():
            groups.setdefault(measure, []).append(counts)
    measures = sorted(
        groups, key=lambda measure: (ALL_TIERS.index(measure.tier), measure.tolerance)
    )
    return {measure: groups[measure] for measure in measures}


def summarize_counts(files: Iterable[FileCounts]) -> list[dict[str, object]]:
    """Return one row of pooled metrics per measure, with the keys of `evaluate --json`."""
    groups = group_by_measure(files)
    return [_summarize_measure(measure, per_file) for measure, per_file in groups.items()]


def _summarize_measure(measure: Measure, per_file: list[Counts]) -> dict[str, object]:
    counts = pool_counts(per_file)
    row = {
        "tier": measure.tier,
        "tolerance_ms": measure.tolerance,
        "files": len(per_file),
        **asdict(counts),
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": counts.f1,
    }
    if measure.tolerance is not None:
        row |= {
            "hit_rate": counts.recall,
            "over_segmentation": counts.over_segmentation,
            "over_segmentation_variance": compute_over_segmentation_variance(per_file),
            "r_value": counts.r_value,
        }
    return row
