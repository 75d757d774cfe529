"""The speech state machine, which finds utterances.

At each step it scans the in-word probabilities from `stable_lag` to the oldest lag that any tier
reads. Speech there starts or continues an utterance, and a pause as long as the hangover ends it.
The machine records which recent frames its utterances cover, and units lie only on those frames.

Positions and durations are in frames.
"""

from enum import IntEnum
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from streamseg.engine.decoder.transitions import (
    SPEECH_TIER,
    Cursor,
    EdgeKind,
    OutputBuffer,
    Transitions,
    compile_transitions,
    emit_boundary,
)
from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT, convert_to_frames
from streamseg.engine.jit import subroutine
from streamseg.engine.parameters import DecoderParameters
from streamseg.engine.records import Record, create_record
from streamseg.engine.scores import SEARCH_FRAMES, StepScores
from streamseg.settings import Settings

#: A unit's edge can snap to a position a few frames older than any lag in the scores.
COVERAGE_FRAMES = LAG_COUNT + 4


class SpeechState(IntEnum):
    """Whether an utterance is open. It stays open through the hangover."""

    SILENT = 0
    SPEAKING = 1


class SpeechEvent(IntEnum):
    """What can change the state."""

    #: A stable frame's in-word probability reaches the threshold.
    SPEECH_DETECTED = 0
    #: A word starts when the utterance is close to `speech.max_length`.
    LATE_WORD_STARTED = 1
    MAX_LENGTH_REACHED = 2
    HANGOVER_ELAPSED = 3
    #: The stream has ended, and so have the units inside the utterance.
    STREAM_ENDED = 4


SPEECH_TRANSITIONS: Transitions[SpeechState, SpeechEvent] = {
    (SpeechState.SILENT, SpeechEvent.SPEECH_DETECTED): (SpeechState.SPEAKING, EdgeKind.START),
    (SpeechState.SPEAKING, SpeechEvent.LATE_WORD_STARTED): (SpeechState.SPEAKING, EdgeKind.BOTH),
    (SpeechState.SPEAKING, SpeechEvent.MAX_LENGTH_REACHED): (SpeechState.SPEAKING, EdgeKind.BOTH),
    (SpeechState.SPEAKING, SpeechEvent.HANGOVER_ELAPSED): (SpeechState.SILENT, EdgeKind.END),
    (SpeechState.SPEAKING, SpeechEvent.STREAM_ENDED): (SpeechState.SILENT, EdgeKind.END),
}
_NEXT_STATES, _EDGES = compile_transitions(SpeechState, SpeechEvent, SPEECH_TRANSITIONS)


class SpeechConfig(Record):
    """The constants of one stream, from the settings and from `DecoderParameters`."""

    speech_start_threshold: float
    speech_onset_threshold: float
    speech_continue_threshold: float
    speech_resume_threshold: float
    hangover_frames: int
    hangover_extension_frames: int
    padding_frames: int
    max_length_frames: int
    split_length_fraction: float
    min_utterance_gap_frames: int
    #: The range of lags that is scanned.
    stable_lag: int
    oldest_lag: int


class SpeechMachine(Record):
    """One stream's speech tier."""

    config: SpeechConfig
    state: SpeechState
    #: Where the open utterance started, or was last split.
    utterance_start: float
    #: The end of the latest frame of speech.
    speech_end: int
    #: The first position at which the next utterance may start.
    earliest_start: int
    #: By lag, 1 if an utterance covers the frame. Numba supports no Boolean array in a record.
    coverage: Annotated[NDArray[np.uint8], np.uint8, COVERAGE_FRAMES]


def create_speech_machine(
    parameters: DecoderParameters, threshold: float, settings: Settings
) -> SpeechMachine:
    """Return a silent machine, whose utterances start at the in-word probability `threshold`."""
    phone_lookahead = convert_to_frames(settings.phone.lookahead)
    config = create_record(
        SpeechConfig,
        parameters,
        speech_start_threshold=threshold,
        hangover_frames=convert_to_frames(settings.speech.hangover),
        padding_frames=convert_to_frames(settings.speech.padding),
        max_length_frames=convert_to_frames(settings.speech.max_length),
        # Speech must be known wherever the phone tier reads the in-word probability.
        stable_lag=min(parameters.stable_lag, phone_lookahead - parameters.probe_offset_frames),
        oldest_lag=convert_to_frames(settings.word.lookahead) + SEARCH_FRAMES,
    )
    return create_record(SpeechMachine, config=config)


def compute_speech_latency(machine: SpeechMachine) -> int:
    """Return the most frames by which an utterance's start or end precedes its emission."""
    config = machine.config
    start_latency = config.oldest_lag + config.padding_frames
    # A pause that reaches its length within a step is noticed only at the end of that step.
    max_pause = config.hangover_frames + config.hangover_extension_frames + FRAMES_PER_STEP - 1
    end_latency = max_pause - min(config.padding_frames, config.hangover_frames)
    return int(max(start_latency, end_latency))


@subroutine
def advance_speech(
    machine: SpeechMachine, scores: StepScores, cursor: Cursor, output: OutputBuffer
) -> None:
    """Process the step at `cursor`, and append its speech boundaries to `output`."""
    for lag in range(COVERAGE_FRAMES - 1, -1, -1):
        machine.coverage[lag] = lag >= FRAMES_PER_STEP and machine.coverage[lag - FRAMES_PER_STEP]
    if not scores.is_gated:
        _detect_speech(machine, scores, cursor, output)
    if machine.state == SpeechState.SPEAKING:
        _extend_utterance(machine, scores, cursor, output)


@subroutine
def handle_word_start(
    machine: SpeechMachine, position: float, score: float, cursor: Cursor, output: OutputBuffer
) -> None:
    """Split a long utterance at the word that starts at `position`, rather than inside a word."""
    config = machine.config
    split_length = config.split_length_fraction * config.max_length_frames
    if position - machine.utterance_start >= split_length:
        _apply_event(machine, SpeechEvent.LATE_WORD_STARTED, position, score, cursor, output)


@subroutine
def find_coverage_end(machine: SpeechMachine, position: int, cursor: Cursor) -> int:
    """Return the first frame from `position` on that no utterance covers, or the step's end."""
    while position < cursor.step_end and machine.coverage[cursor.step_end - position]:
        position += 1
    return position


@subroutine
def _detect_speech(
    machine: SpeechMachine, scores: StepScores, cursor: Cursor, output: OutputBuffer
) -> None:
    config = machine.config
    threshold = config.speech_start_threshold
    if machine.state == SpeechState.SPEAKING:
        threshold = min(threshold, config.speech_continue_threshold)
    onset_threshold = min(threshold, config.speech_onset_threshold)
    # Frames before the previous utterance's end, or after the stream's, are not scanned.
    newest_lag = int(max(config.stable_lag, cursor.step_end - cursor.stream_end + 1))
    oldest_lag = min(config.oldest_lag, cursor.step_end - machine.earliest_start - 1)
    # No scanned lag is 0, so 0 means that no frame qualifies.
    newest_speech_lag = 0
    onset_lag = 0
    max_probability = 0.0
    for lag in range(newest_lag, oldest_lag + 1):
        probability = scores.in_word_probabilities[lag]
        max_probability = max(max_probability, float(probability))
        if probability >= onset_threshold:
            onset_lag = lag
        if probability >= threshold and not newest_speech_lag:
            newest_speech_lag = lag
    if newest_speech_lag:
        machine.speech_end = max(machine.speech_end, cursor.step_end - newest_speech_lag + 1)
        start = float(
            max(cursor.step_end - onset_lag - config.padding_frames, machine.earliest_start)
        )
        _apply_event(machine, SpeechEvent.SPEECH_DETECTED, start, max_probability, cursor, output)


@subroutine
def _extend_utterance(
    machine: SpeechMachine, scores: StepScores, cursor: Cursor, output: OutputBuffer
) -> None:
    """Cover the frames up to the latest speech, and split or end the utterance if that is due."""
    config = machine.config
    end = min(
        float(min(machine.speech_end + config.padding_frames, cursor.step_end)), cursor.stream_end
    )
    for lag in range(COVERAGE_FRAMES):
        if machine.utterance_start <= cursor.step_end - lag <= end - 1:
            machine.coverage[lag] = True

    max_end = machine.utterance_start + config.max_length_frames
    if end > max_end:
        _apply_event(machine, SpeechEvent.MAX_LENGTH_REACHED, max_end, 0.0, cursor, output)

    resume_probability = 0.0
    for lag in range(config.stable_lag):
        resume_probability = max(resume_probability, float(scores.in_word_probabilities[lag]))
    hangover_frames = config.hangover_frames
    if resume_probability > config.speech_resume_threshold:
        hangover_frames += config.hangover_extension_frames
    end_score = 1 - resume_probability
    if cursor.step_end - machine.speech_end >= hangover_frames:
        _apply_event(machine, SpeechEvent.HANGOVER_ELAPSED, end, end_score, cursor, output)
    elif cursor.step_end > cursor.stream_end + config.oldest_lag:
        _apply_event(machine, SpeechEvent.STREAM_ENDED, end, end_score, cursor, output)


@subroutine
def _apply_event(
    machine: SpeechMachine,
    event: SpeechEvent,
    position: float,
    score: float,
    cursor: Cursor,
    output: OutputBuffer,
) -> None:
    """Make the transition that `SPEECH_TRANSITIONS` has for `event`, if it has one."""
    edge = _EDGES[machine.state, event.value]
    if edge == EdgeKind.NONE:
        return
    machine.state = _NEXT_STATES[machine.state, event.value]
    if edge == EdgeKind.END:
        machine.earliest_start = int(position) + machine.config.min_utterance_gap_frames
    else:
        machine.utterance_start = position
    emit_boundary(cursor, output, SPEECH_TIER, edge, position, score, 0)
