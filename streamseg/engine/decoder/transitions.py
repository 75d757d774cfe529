"""What the two state machines share: their output, and the form of their transition tables."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from streamseg.arrays import Int64Array
from streamseg.engine.jit import subroutine
from streamseg.engine.records import Record
from streamseg.engine.scores import UNIT_TIER_COUNT

#: The index of the speech tier, after the unit tiers.
SPEECH_TIER = UNIT_TIER_COUNT
#: Scores are rounded to multiples of 1 / SCORE_RESOLUTION.
SCORE_RESOLUTION = 1e5


class EdgeKind(IntEnum):
    """The edge that a transition emits."""

    NONE = 0
    START = 1
    BOTH = 2
    END = 3


class DecodedBoundary(Record):
    """One output of the decoder's kernel."""

    tier: int
    edge: EdgeKind
    #: In frames from the start of the stream.
    position: float
    score: float
    #: The class of the phone that starts here; otherwise 0.
    phone_class: int


class Cursor(Record):
    """The decoder's position in its input and in its output."""

    #: The position of the end of the latest step.
    step_end: int
    #: The position of the end of the stream; infinite until that is known.
    stream_end: float
    #: The boundaries emitted in this call of the kernel.
    output_count: int


#: An array of `DecodedBoundary` with space for all that a call of the kernel can emit.
type OutputBuffer = NDArray[np.void]
#: From a state and an event to the next state and the edge emitted. Other pairs have no effect.
type Transitions[State, Event] = Mapping[tuple[State, Event], tuple[State, EdgeKind]]


def compile_transitions[State: IntEnum, Event: IntEnum](
    states: type[State], events: type[Event], transitions: Transitions[State, Event]
) -> tuple[Int64Array, Int64Array]:
    """Return the next states and the edges as arrays, (states, events), that kernels can index."""
    next_states = np.empty((len(states), len(events)), np.int64)
    edges = np.empty_like(next_states)
    for state in states:
        for event in events:
            next_state, edge = transitions.get((state, event), (state, EdgeKind.NONE))
            next_states[state, event] = next_state
            edges[state, event] = edge
    return next_states, edges


@subroutine
def emit_boundary(
    cursor: Cursor,
    output: OutputBuffer,
    tier: int,
    edge: EdgeKind,
    position: float,
    score: float,
    phone_class: int,
) -> None:
    """Append a boundary to `output`; the arguments are the fields of `DecodedBoundary`."""
    boundary: DecodedBoundary = output[cursor.output_count]
    boundary.tier = tier
    boundary.edge = edge
    boundary.position = position
    boundary.score = np.rint(score * SCORE_RESOLUTION) / SCORE_RESOLUTION
    boundary.phone_class = phone_class
    cursor.output_count += 1
