"""Spontaneous speech in meetings: every preset beside Silero VAD, given the same pause.

Both detectors are fed 32 ms chunks. The reference turns span short pauses, so a longer pause
improves every detector's scores; compare only rows that have the same pause.

- Precision, recall and F1 are over 10 ms frames, against the union of the turns, excluding a
  250 ms collar on each side of every turn's start and end.
- A false utterance is farther than that collar from every turn.
- A stop inside a turn is emitted more than `TURN_START_MARGIN_SECONDS` after the start of a
  speaker's turn and more than `TURN_END_MARGIN_SECONDS` before its end: a voice agent that acted
  on it would interrupt that speaker. It counts once, however many turns overlap there.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.support import datasets, silero
from benchmarks.support.detection import Detection, detect_speech
from benchmarks.support.tables import Row, print_table
from streamseg import preset_settings
from streamseg.annotations.intervals import Interval
from streamseg.evaluation.metrics import SPEECH_COLLAR_SECONDS, Counts, count_speech
from streamseg.settings import PRESETS, Settings

#: A `speech.hangover` that suits these labels. It is no preset's default.
LONG_HANGOVER_SECONDS = 0.9
TURN_START_MARGIN_SECONDS = 0.3
TURN_END_MARGIN_SECONDS = 0.1
HEADER = [
    "Detector",
    "Pause",
    "Speech F1",
    "Precision",
    "Recall",
    "Utterances",
    "False utterances",
    "Stops inside a turn",
]


@dataclass
class MeetingScores:
    """The module's measures, summed over the meetings."""

    frame_counts: Counts
    utterance_count: int = 0
    false_utterance_count: int = 0
    mid_turn_stop_count: int = 0


def count_false_utterances(detection: Detection, turns: Sequence[Interval]) -> int:
    """Count the utterances that overlap no turn, with each turn extended by the collar."""

    def overlaps_turn(utterance: Interval) -> bool:
        return any(
            utterance.start < turn.end + SPEECH_COLLAR_SECONDS
            and utterance.end > turn.start - SPEECH_COLLAR_SECONDS
            for turn in turns
        )

    return sum(not overlaps_turn(utterance) for utterance in detection.utterances)


def count_mid_turn_stops(detection: Detection, turns: Sequence[Interval]) -> int:
    """Count the stops that are emitted inside a turn, excluding the turn's margins."""

    def is_inside_turn(time: float) -> bool:
        return any(
            turn.start + TURN_START_MARGIN_SECONDS < time < turn.end - TURN_END_MARGIN_SECONDS
            for turn in turns
        )

    return sum(is_inside_turn(stop.emit_time) for stop in detection.stops)


def score_detections(detections: Iterable[Detection]) -> MeetingScores:
    """Score one detection for each clip of the meetings dataset, in the dataset's order."""
    scores = MeetingScores(Counts())
    for clip, detection in zip(datasets.load_dataset("meetings"), detections, strict=True):
        turns = clip.labels["speech"]
        scores.frame_counts += count_speech(detection.utterances, turns, clip.duration)
        scores.utterance_count += len(detection.utterances)
        scores.false_utterance_count += count_false_utterances(detection, turns)
        scores.mid_turn_stop_count += count_mid_turn_stops(detection, turns)
    return scores


def score_streamseg(settings: Settings) -> MeetingScores:
    """Run the speech tier on the meetings with `settings`, and score it."""
    clips = datasets.load_dataset("meetings")
    return score_detections(detect_speech(datasets.resample_clip(clip), settings) for clip in clips)


def format_scores(scores: MeetingScores, *, is_live: bool = True) -> Row:
    """Return the cells of one row. Unless `is_live`, the count of stops is omitted."""
    frames = scores.frame_counts
    return [
        frames.f1,
        frames.precision,
        frames.recall,
        scores.utterance_count,
        scores.false_utterance_count,
        scores.mid_turn_stop_count if is_live else "",
    ]


def measure_silero_row(probabilities_per_clip: list[list[float]], pause_seconds: float) -> Row:
    """Return Silero VAD's row, with its default thresholds and padding."""
    scores = score_detections(
        silero.decode_probabilities(
            probabilities,
            pause_seconds=pause_seconds,
            padding_seconds=silero.DEFAULT_PADDING_SECONDS,
        )
        for probabilities in probabilities_per_clip
    )
    return ["Silero VAD", f"{pause_seconds} s", *format_scores(scores)]


def generate_comparison_rows(
    all_settings: Sequence[Settings], silero_probabilities: list[list[float]]
) -> Iterator[Row]:
    """Yield the rows of `all_settings` by hangover, each group followed by Silero VAD's row."""
    for pause in dict.fromkeys(settings.speech.hangover for settings in all_settings):
        for settings in all_settings:
            if settings.speech.hangover == pause:
                # `accurate` emits events seconds late, so its emit times do not locate its stops.
                is_live = settings.preset != "accurate"
                cells = format_scores(score_streamseg(settings), is_live=is_live)
                yield [f"`{settings.preset}`", f"{pause} s", *cells]
        yield measure_silero_row(silero_probabilities, pause)


def main() -> None:
    """Print the scores at default settings, then with `LONG_HANGOVER_SECONDS`."""
    model = silero.SileroModel()
    probabilities = [
        model.compute_probabilities(datasets.resample_clip(clip))
        for clip in datasets.load_dataset("meetings")
    ]
    rows = list(
        generate_comparison_rows([preset_settings(name) for name in PRESETS], probabilities)
    )
    rows.append(measure_silero_row(probabilities, silero.DEFAULT_PAUSE_SECONDS))
    print_table("Meetings, default settings", HEADER, rows)

    overrides = {"speech": {"hangover": LONG_HANGOVER_SECONDS}}
    long_hangover_settings = [preset_settings(name, overrides) for name in PRESETS]
    rows = list(generate_comparison_rows(long_hangover_settings, probabilities))
    print_table(f"Meetings, `speech.hangover = {LONG_HANGOVER_SECONDS}`", HEADER, rows)


if __name__ == "__main__":
    main()
