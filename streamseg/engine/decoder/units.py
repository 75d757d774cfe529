"""The unit state machine, which finds phones, words and syllables. Each tier has its own state.

A tier is decided at its own lookahead, after the speech tier. A candidate whose score reaches the
threshold is a boundary, and the in-word probability just after it says whether a unit follows.
Edges must always pair, so the machine also forces an edge where an utterance ends, and where the
in-word probability clearly contradicts its state.

Positions and durations are in frames.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated

from streamseg.arrays import Float64Array, Int64Array
from streamseg.engine.decoder.candidate_scoring import (
    CandidateScorer,
    create_candidate_scorer,
    score_candidate,
)
from streamseg.engine.decoder.speech import SpeechMachine, find_coverage_end, handle_word_start
from streamseg.engine.decoder.transitions import (
    Cursor,
    EdgeKind,
    OutputBuffer,
    Transitions,
    compile_transitions,
    emit_boundary,
)
from streamseg.engine.jit import subroutine
from streamseg.engine.parameters import DecoderParameters
from streamseg.engine.records import Record, create_record
from streamseg.engine.scores import (
    MAX_CANDIDATE_DELAY_FRAMES,
    PHONE_TIER,
    SEARCH_FRAMES,
    UNIT_TIER_COUNT,
    WORD_TIER,
    StepScores,
    get_lookahead_frames,
)
from streamseg.settings import Settings

#: More phone boundaries than lie between the phones' lookahead and the words'.
PHONE_HISTORY_LENGTH = 16


class UnitState(IntEnum):
    """Whether a unit of the tier has started and not yet ended."""

    CLOSED = 0
    OPEN = 1


class UnitEvent(IntEnum):
    """What can change the state."""

    #: A candidate is accepted, and speech follows it or does not.
    BOUNDARY_BEFORE_SPEECH = 0
    BOUNDARY_BEFORE_PAUSE = 1
    #: The in-word probability contradicts the state, both at and after the tier's lookahead.
    FORCED_START = 2
    FORCED_END = 3
    UTTERANCE_ENDED = 4


UNIT_TRANSITIONS: Transitions[UnitState, UnitEvent] = {
    (UnitState.CLOSED, UnitEvent.BOUNDARY_BEFORE_SPEECH): (UnitState.OPEN, EdgeKind.START),
    (UnitState.CLOSED, UnitEvent.FORCED_START): (UnitState.OPEN, EdgeKind.START),
    (UnitState.OPEN, UnitEvent.BOUNDARY_BEFORE_SPEECH): (UnitState.OPEN, EdgeKind.BOTH),
    (UnitState.OPEN, UnitEvent.BOUNDARY_BEFORE_PAUSE): (UnitState.CLOSED, EdgeKind.END),
    (UnitState.OPEN, UnitEvent.FORCED_END): (UnitState.CLOSED, EdgeKind.END),
    (UnitState.OPEN, UnitEvent.UTTERANCE_ENDED): (UnitState.CLOSED, EdgeKind.END),
}
_NEXT_STATES, _EDGES = compile_transitions(UnitState, UnitEvent, UNIT_TRANSITIONS)


class UnitConfig(Record):
    """The constants of one stream, from the settings and from `DecoderParameters`."""

    thresholds: Annotated[Float64Array, float, UNIT_TIER_COUNT]
    lookahead_frames: Annotated[Int64Array, int, UNIT_TIER_COUNT]
    unit_start_threshold: float
    unit_continue_threshold: float
    probe_offset_frames: int
    forced_start_threshold: float
    forced_end_threshold: float
    forced_score: float
    min_unit_frames: float
    snap_radius_frames: float


class UnitMachine(Record):
    """One stream's unit tiers."""

    config: UnitConfig
    scorer: CandidateScorer
    #: By tier, its `UnitState` and the position of its latest boundary.
    states: Annotated[Int64Array, UnitState, UNIT_TIER_COUNT]
    last_positions: Annotated[Float64Array, float, UNIT_TIER_COUNT]
    #: A ring buffer of the positions of the latest phone boundaries.
    phone_history: Annotated[Float64Array, float, PHONE_HISTORY_LENGTH]
    phone_boundary_count: int
    #: The class of a phone that starts in the present step.
    phone_class: int


def create_unit_machine(
    parameters: DecoderParameters, thresholds: Sequence[float], settings: Settings
) -> UnitMachine:
    """Return a machine with every tier closed. `thresholds` are the minimum scores, by tier."""
    config = create_record(
        UnitConfig,
        parameters,
        thresholds=thresholds,
        lookahead_frames=get_lookahead_frames(settings),
    )
    return create_record(
        UnitMachine,
        config=config,
        scorer=create_candidate_scorer(parameters, settings.word.voting),
        last_positions=-math.inf,
        phone_history=-math.inf,
    )


def compute_unit_latency(machine: UnitMachine, tier: int) -> float:
    """Return the most frames by which a boundary of `tier` precedes its emission."""
    config = machine.config
    snap_frames = 0.0 if tier == PHONE_TIER else config.snap_radius_frames
    return float(config.lookahead_frames[tier] + MAX_CANDIDATE_DELAY_FRAMES + snap_frames)


@subroutine
def advance_units(
    machine: UnitMachine,
    speech: SpeechMachine,
    scores: StepScores,
    cursor: Cursor,
    output: OutputBuffer,
) -> None:
    """Process the step at `cursor`, and append its unit boundaries to `output`."""
    machine.phone_class = int(scores.phone_class)
    for tier in range(UNIT_TIER_COUNT):
        _end_with_utterance(machine, tier, speech, cursor, output)
        if scores.candidate_probabilities[tier] > 0:
            _process_candidate(machine, tier, speech, scores, cursor, output)
        _force_missing_edge(machine, tier, speech, scores, cursor, output)


@subroutine
def _end_with_utterance(
    machine: UnitMachine, tier: int, speech: SpeechMachine, cursor: Cursor, output: OutputBuffer
) -> None:
    due_position = cursor.step_end - machine.config.lookahead_frames[tier]
    coverage_end = find_coverage_end(speech, due_position - SEARCH_FRAMES, cursor)
    if coverage_end <= due_position:
        event = UnitEvent.UTTERANCE_ENDED
        score = machine.config.forced_score
        _apply_event(machine, tier, event, float(coverage_end), score, speech, cursor, output)


@subroutine
def _process_candidate(
    machine: UnitMachine,
    tier: int,
    speech: SpeechMachine,
    scores: StepScores,
    cursor: Cursor,
    output: OutputBuffer,
) -> None:
    config = machine.config
    lag = scores.candidate_lags[tier]
    score = score_candidate(machine.scorer, scores, tier, cursor.step_end)
    probability_after = scores.in_word_probabilities[int(lag + 0.5) - config.probe_offset_frames]
    is_accepted = score >= config.thresholds[tier]
    if not (is_accepted or _should_force_edge(machine, tier, probability_after)):
        return
    is_open = machine.states[tier] == UnitState.OPEN
    threshold = config.unit_continue_threshold if is_open else config.unit_start_threshold
    if probability_after > threshold:
        event = UnitEvent.BOUNDARY_BEFORE_SPEECH
    else:
        event = UnitEvent.BOUNDARY_BEFORE_PAUSE
    _try_event(machine, tier, event, cursor.step_end - float(lag), score, speech, cursor, output)


@subroutine
def _force_missing_edge(
    machine: UnitMachine,
    tier: int,
    speech: SpeechMachine,
    scores: StepScores,
    cursor: Cursor,
    output: OutputBuffer,
) -> None:
    """Force an edge at the last lag at which a candidate could still have appeared."""
    config = machine.config
    deadline_lag = config.lookahead_frames[tier] + SEARCH_FRAMES
    probe_lag = config.lookahead_frames[tier] - config.probe_offset_frames
    if not _should_force_edge(machine, tier, scores.in_word_probabilities[deadline_lag]):
        return
    if not _should_force_edge(machine, tier, scores.in_word_probabilities[probe_lag]):
        return
    is_open = machine.states[tier] == UnitState.OPEN
    event = UnitEvent.FORCED_END if is_open else UnitEvent.FORCED_START
    position = float(cursor.step_end - deadline_lag)
    _try_event(machine, tier, event, position, config.forced_score, speech, cursor, output)


@subroutine
def _should_force_edge(machine: UnitMachine, tier: int, in_word_probability: float) -> bool:
    """Return whether `in_word_probability` clearly contradicts the tier's state."""
    if machine.states[tier] == UnitState.OPEN:
        return in_word_probability < machine.config.forced_end_threshold
    return in_word_probability > machine.config.forced_start_threshold


@subroutine
def _try_event(
    machine: UnitMachine,
    tier: int,
    event: UnitEvent,
    position: float,
    score: float,
    speech: SpeechMachine,
    cursor: Cursor,
    output: OutputBuffer,
) -> None:
    """Apply `event`, unless its edge would lie outside speech or leave too short a unit."""
    config = machine.config
    if tier != PHONE_TIER:
        position = _snap_to_phone_boundary(machine, position)
    edge = _EDGES[machine.states[tier], event.value]
    due_position = cursor.step_end - config.lookahead_frames[tier]
    # An open unit must not span a pause, so coverage is traced from the oldest undecided frame.
    trace_start = due_position if edge == EdgeKind.START else due_position - SEARCH_FRAMES
    coverage_end = find_coverage_end(speech, min(int(position), trace_start), cursor)
    if edge == EdgeKind.END:
        is_inside_speech = coverage_end >= position
    else:
        is_inside_speech = coverage_end > max(position + config.min_unit_frames, due_position)
    earliest_position = max(machine.last_positions[tier] + config.min_unit_frames, 0.0)
    if is_inside_speech and position >= earliest_position:
        _apply_event(machine, tier, event, position, score, speech, cursor, output)


@subroutine
def _snap_to_phone_boundary(machine: UnitMachine, position: float) -> float:
    """Return the nearest phone boundary in [-radius, radius) of `position`, or else `position`."""
    radius = machine.config.snap_radius_frames
    nearest_offset = radius
    for index in range(PHONE_HISTORY_LENGTH):
        offset = machine.phone_history[index] - position
        if abs(offset) <= abs(nearest_offset):
            nearest_offset = offset
    return position if nearest_offset == radius else position + nearest_offset


@subroutine
def _apply_event(
    machine: UnitMachine,
    tier: int,
    event: UnitEvent,
    position: float,
    score: float,
    speech: SpeechMachine,
    cursor: Cursor,
    output: OutputBuffer,
) -> None:
    """Make the transition that `UNIT_TRANSITIONS` has for `event`, if it has one."""
    edge = _EDGES[machine.states[tier], event.value]
    if edge == EdgeKind.NONE:
        return
    machine.states[tier] = _NEXT_STATES[machine.states[tier], event.value]
    machine.last_positions[tier] = position
    starts_unit = edge != EdgeKind.END
    phone_class = machine.phone_class if tier == PHONE_TIER and starts_unit else 0
    emit_boundary(cursor, output, tier, edge, position, score, phone_class)
    if tier == PHONE_TIER:
        machine.phone_history[machine.phone_boundary_count % PHONE_HISTORY_LENGTH] = position
        machine.phone_boundary_count += 1
    elif tier == WORD_TIER and starts_unit:
        handle_word_start(speech, position, score, cursor, output)
