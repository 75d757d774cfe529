"""Loss detection from sequence numbers and status counts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamseg import BoundaryEvent
from streamseg.client.tracking import LossTracker
from tests.protocol.messages import build_status


def build_word_boundary(seq):
    return BoundaryEvent("word", "both", seq, 0.0, 1.0, stream="a", run="r", seq=seq)


@given(st.lists(st.booleans(), max_size=30))
def test_every_message_is_either_received_or_counted_as_lost(is_delivered):
    tracker = LossTracker(["word"])
    losses = []
    for seq in range(len(is_delivered)):
        if is_delivered[seq]:
            losses += tracker.record_message(build_word_boundary(seq))
    sent_counts = {"word": len(is_delivered), "phone": 9}
    losses += tracker.record_message(build_status(run="r", seq=7, sent=sent_counts))

    assert sum(loss.count for loss in losses) == is_delivered.count(False)
    assert {loss.topic for loss in losses} <= {"boundary/word/a/"}


@pytest.mark.parametrize(("is_call", "expected_lost_counts"), [(True, [1]), (False, [])])
def test_sequence_numbers_are_discarded_only_at_the_end_of_a_call(is_call, expected_lost_counts):
    tracker = LossTracker(["word"])
    tracker.record_message(build_word_boundary(seq=0))
    tracker.record_message(build_status(state="ended", run="r", call=is_call, sent={"word": 1}))
    # Without its sequence numbers, the run appears to have lost its first message.
    losses = tracker.record_message(build_word_boundary(seq=1))
    assert [loss.count for loss in losses] == expected_lost_counts
