import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamseg.engine.context_buffer import ContextBuffer


@given(context_length=st.integers(1, 9), block_lengths=st.lists(st.integers(0, 30), max_size=20))
def test_each_block_is_returned_after_its_context(context_length, block_lengths):
    buffer = ContextBuffer(context_length, (1,))
    stream = np.arange(-context_length, sum(block_lengths), dtype=np.float32).clip(min=0)[:, None]
    for length in block_lengths:
        expected = stream[buffer.item_count :][: context_length + length]
        assert np.array_equal(buffer.append(expected[context_length:]), expected)
