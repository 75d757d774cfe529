"""The encodings of raw audio. This module imports no NumPy, so a client can use it."""

from typing import Literal, TypeGuard

# Not a `type` alias, which would hide the values from `typing.get_args`.
Encoding = Literal["s16le", "f32le", "mulaw", "alaw"]

#: The size of one sample, by encoding.
SAMPLE_BYTES = {"s16le": 2, "f32le": 4, "mulaw": 1, "alaw": 1}


def is_bytes_like(samples: object) -> TypeGuard[bytes | bytearray | memoryview]:
    """Return whether `samples` is a byte buffer. A memoryview of wider items counts as an array."""
    if isinstance(samples, memoryview):
        return samples.itemsize == 1
    return isinstance(samples, bytes | bytearray)
