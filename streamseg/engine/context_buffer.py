"""A buffer that presents each block of a stream together with the items before it."""

import numpy as np

from streamseg.arrays import Float32Array

#: Capacity that a buffer of samples reserves, so that it seldom has to copy its context.
_MIN_RESERVED_SAMPLES = 8192


class ContextBuffer:
    """Holds the latest block and the `context_length` items before it. It starts with zeros.

    Args:
        context_length: the number of earlier items to keep.
        item_shape: the shape of one item; by default items are scalars.

    Attributes:
        item_count: the number of items appended so far.
    """

    def __init__(self, context_length: int, item_shape: tuple[int, ...] = ()) -> None:
        self.item_count = 0
        self._context_length = context_length
        self._reserved_length = (
            context_length if item_shape else max(context_length, _MIN_RESERVED_SAMPLES)
        )
        self._items = np.zeros((context_length, *item_shape), np.float32)
        self._end_index = context_length

    def append(self, block: Float32Array) -> Float32Array:
        """Add `block`, shaped (items, *item_shape).

        Returns:
            A view, shaped (context_length + items, *item_shape), of the context and then `block`.
        """
        block_length = len(block)
        if self._end_index + block_length > len(self._items):
            self._reallocate_items(block_length)
        start_index = self._end_index
        end_index = start_index + block_length
        self._items[start_index:end_index] = block
        self._end_index = end_index
        self.item_count += block_length
        return self._items[start_index - self._context_length : end_index]

    def _reallocate_items(self, block_length: int) -> None:
        context = self._items[self._end_index - self._context_length : self._end_index]
        capacity = self._context_length + block_length + self._reserved_length
        self._items = np.empty((capacity, *context.shape[1:]), np.float32)
        self._items[: self._context_length] = context
        self._end_index = self._context_length
