"""Runs the two state machines over one stream's scores, and converts their output to events."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from streamseg.engine.decoder.speech import (
    SpeechMachine,
    SpeechState,
    advance_speech,
    compute_speech_latency,
    create_speech_machine,
)
from streamseg.engine.decoder.transitions import Cursor, DecodedBoundary, EdgeKind, OutputBuffer
from streamseg.engine.decoder.units import (
    UnitMachine,
    advance_units,
    compute_unit_latency,
    create_unit_machine,
)
from streamseg.engine.grid import FRAMES_PER_SECOND, FRAMES_PER_STEP
from streamseg.engine.jit import exact_kernel
from streamseg.engine.parameters import DecoderParameters, Thresholds
from streamseg.engine.records import Record, Reference, create_record, get_dtype, get_reference
from streamseg.engine.scores import PHONE_TIER, SYLLABLE_TIER, UNIT_TIER_COUNT, WORD_TIER, Scores
from streamseg.events import DEFAULT_TIERS, Boundary, Edge, Tier
from streamseg.settings import Settings

#: In one step, the speech tier can start, be split twice and end; a unit tier makes three edges.
MAX_BOUNDARIES_PER_STEP = 4 + 3 * UNIT_TIER_COUNT

_TIER_NAMES: tuple[Tier, ...] = ("phone", "word", "syllable", "speech")
_EDGE_NAMES: dict[int, Edge] = {EdgeKind.START: "start", EdgeKind.BOTH: "both", EdgeKind.END: "end"}


class _DecoderState(Record):
    cursor: Cursor
    speech: SpeechMachine
    units: UnitMachine


class Decoder:
    """Converts one stream's scores to boundaries. It needs no model: any scores will do.

    Args:
        parameters: the fitted constants.
        thresholds: the default of each threshold that `settings` do not state.
        settings: the lookaheads, the voting rule, and the speech tier's durations.
        sample_rate: of the source, in Hz.
        phone_labels: the labels of the phone classes from 1 on.
        tiers: the tiers whose boundaries are returned.
        start_sample: the index of the source's first sample.

    Attributes:
        latency_frames: per tier, the most by which a boundary precedes the end of the step that
            emits it.
    """

    def __init__(
        self,
        parameters: DecoderParameters,
        thresholds: Thresholds,
        settings: Settings,
        sample_rate: int,
        *,
        phone_labels: Sequence[str] = (),
        tiers: Collection[Tier] = DEFAULT_TIERS,
        start_sample: int = 0,
    ) -> None:
        self._sample_rate = sample_rate
        self._start_sample = start_sample
        self._tiers = frozenset(tiers)
        self._labels = ["", *phone_labels]
        thresholds = thresholds.apply_overrides(settings)
        unit_thresholds = (thresholds.phone, thresholds.word, thresholds.syllable)
        speech = create_speech_machine(parameters, thresholds.speech, settings)
        units = create_unit_machine(parameters, unit_thresholds, settings)
        cursor = create_record(Cursor, stream_end=math.inf)
        state = create_record(_DecoderState, cursor=cursor, speech=speech, units=units)
        self._state = get_reference(state)
        self._output: OutputBuffer = np.empty(0, get_dtype(DecodedBoundary))
        word_latency = compute_unit_latency(units, WORD_TIER)
        self.latency_frames: dict[Tier, float] = {
            # A long utterance is split at a word's start.
            "speech": max(compute_speech_latency(speech), word_latency),
            "word": word_latency,
            "syllable": compute_unit_latency(units, SYLLABLE_TIER),
            "phone": compute_unit_latency(units, PHONE_TIER),
        }

    @property
    def is_speaking(self) -> bool:
        """Whether an utterance has started and not yet ended."""
        return bool(self._state[0].speech.state == SpeechState.SPEAKING)

    def decode(self, scores: Scores) -> list[Boundary]:
        """Take the next `scores`, (steps,), and return the boundaries that they make final."""
        capacity = len(scores) * MAX_BOUNDARIES_PER_STEP
        if capacity > len(self._output):
            self._output = np.empty(capacity, self._output.dtype)
        boundary_count = _decode_steps(self._state, scores, self._output)
        if not boundary_count:
            return []
        boundaries = []
        decoded_boundaries = self._output[:boundary_count].tolist()
        for tier_index, edge, position, score, phone_class in decoded_boundaries:
            tier = _TIER_NAMES[tier_index]
            if tier in self._tiers:
                offset = round(position * self._sample_rate / FRAMES_PER_SECOND)
                sample = self._start_sample + offset
                time = sample / self._sample_rate
                label = self._labels[phone_class]
                boundaries.append(Boundary(tier, _EDGE_NAMES[edge], sample, time, score, label))
        return boundaries

    def finish(self, scores: Scores, sample_count: int) -> list[Boundary]:
        """End the stream after `sample_count` source samples, and return its last boundaries.

        `scores` must run past the end by every lookahead. No boundary lies after the end.
        """
        self._state[0].cursor.stream_end = sample_count * FRAMES_PER_SECOND / self._sample_rate
        return self.decode(scores)


@exact_kernel
def _decode_steps(
    state_reference: Reference[_DecoderState], scores: Scores, output: OutputBuffer
) -> int:
    """Write the boundaries of `scores` to the start of `output`, and return their number."""
    state = state_reference[0]
    cursor = state.cursor
    cursor.output_count = 0
    for step in range(len(scores)):
        cursor.step_end += FRAMES_PER_STEP
        advance_speech(state.speech, scores[step], cursor, output)
        advance_units(state.units, state.speech, scores[step], cursor, output)
    return cursor.output_count
