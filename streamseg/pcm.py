"""Conversions between float samples, integer PCM and encoded bytes.

Float samples have full scale at 1. A frame holds one sample of each channel.

G.711 is converted by libsndfile, which opens a sound file on every call. That is too slow for
network packets, so `encode_samples` and `decode_samples` use lookup tables that are built once.
libsndfile is imported on first use, because arrays and 16-bit audio do not need it.
"""

import io
from collections.abc import Callable
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamseg.arrays import Float32Array
from streamseg.errors import AudioError, suggest_valid_name
from streamseg.sample_formats import SAMPLE_BYTES, Encoding

MIN_SAMPLE_RATE_HZ = 4_000
MAX_SAMPLE_RATE_HZ = 768_000
#: An array with more columns is probably transposed, as (channels, frames).
MAX_CHANNEL_COUNT = 256

#: libsndfile's subtype for each G.711 encoding.
G711_SUBTYPES = {"mulaw": "ULAW", "alaw": "ALAW"}

_INT16_FULL_SCALE = 32768
#: libsndfile requires a sample rate for raw audio, although no conversion depends on it.
_PLACEHOLDER_SAMPLE_RATE_HZ = 8000


def validate_sample_rate(sample_rate: int) -> int:
    """Return `sample_rate` as an int.

    Raises:
        AudioError: it is fractional or outside the supported range.
    """
    if not MIN_SAMPLE_RATE_HZ <= sample_rate <= MAX_SAMPLE_RATE_HZ or sample_rate % 1:
        raise AudioError(
            f"the sample rate must be an integer from {MIN_SAMPLE_RATE_HZ} to"
            f" {MAX_SAMPLE_RATE_HZ} Hz, got {sample_rate}"
        )
    return int(sample_rate)


def convert_to_float32(samples: ArrayLike) -> Float32Array:
    """Convert float, int16 or int32 samples to float32.

    Args:
        samples: shaped (frames,) or (frames, channels).

    Returns:
        An array of the same shape, with full scale at 1. Contiguous float32 is not copied.

    Raises:
        AudioError: `samples` has another shape or dtype.
    """
    audio = np.asarray(samples)
    has_channel_axis = audio.ndim == 2 and 0 < audio.shape[1] <= MAX_CHANNEL_COUNT
    if audio.ndim != 1 and not has_channel_axis:
        raise AudioError(
            f"samples must have shape (frames,) or (frames, channels), got {audio.shape}"
        )
    return _convert_to_float(audio, np.float32)


def convert_to_int16(samples: NDArray[np.floating]) -> NDArray[np.int16]:
    """Quantize float samples of any shape to little-endian int16.

    Values beyond full scale are clipped, and NaN becomes 0. Audio that came from int16 is
    restored exactly.
    """
    clipped = np.nan_to_num(samples).clip(-1, (_INT16_FULL_SCALE - 1) / _INT16_FULL_SCALE)
    return np.asarray(np.rint(clipped * _INT16_FULL_SCALE), "<i2")


def encode_samples(samples: ArrayLike, encoding: str) -> bytes:
    """Encode mono samples as raw audio.

    Args:
        samples: float, int16 or int32, shaped (frames,) or (frames, 1). With a G.711 `encoding`,
            uint8 is taken to be encoded already.
        encoding: a key of `SAMPLE_BYTES`.

    Raises:
        AudioError: `samples` has another shape or dtype.
    """
    audio = np.asarray(samples)
    if audio.ndim == 0 or audio.shape[1:] not in ((), (1,)):
        raise AudioError(f"samples must have one channel, with shape (frames,), got {audio.shape}")
    if audio.dtype == np.uint8 and encoding in G711_SUBTYPES:
        return audio.tobytes()
    if encoding == "f32le":
        return _convert_to_float(audio, np.float32).astype("<f4", copy=False).tobytes()
    # Through float32, int32 and float64 samples would be rounded twice.
    pcm = convert_to_int16(_convert_to_float(audio, np.float64))
    if encoding == "s16le":
        return pcm.tobytes()
    return _build_encoding_table(encoding).take(pcm.view("<u2")).tobytes()


def decode_samples(payload: bytes, encoding: str) -> Float32Array:
    """Decode a whole number of mono samples in `encoding` to an array shaped (frames,)."""
    if encoding == "f32le":
        return np.frombuffer(payload, "<f4").copy()
    codes = np.frombuffer(payload, f"<u{SAMPLE_BYTES[encoding]}")
    return _build_decoding_table(encoding).take(codes)


def unpack_int16(data: bytes) -> NDArray[np.int16]:
    """View `data` as little-endian int16 samples."""
    return np.frombuffer(data, "<i2")


def unpack_subtype(data: bytes, subtype: str, endian: str = "LITTLE") -> Float32Array:
    """Decode `data` to a flat array with libsndfile, given its names for the sample format."""
    import soundfile

    samples, _ = soundfile.read(
        io.BytesIO(data),
        dtype="float32",
        samplerate=_PLACEHOLDER_SAMPLE_RATE_HZ,
        channels=1,
        format="RAW",
        subtype=subtype,
        endian=endian,
    )
    return np.asarray(samples)


class PcmDecoder:
    """Decodes a byte stream that may be split anywhere, even inside a sample.

    Args:
        unpack: converts the bytes of whole frames to a flat array of float or int16 samples.
        sample_bytes: the size of one sample.
        channel_count: the number of interleaved channels.

    Attributes:
        frame_bytes: the size of one frame.
    """

    def __init__(
        self, unpack: Callable[[bytes], np.ndarray], sample_bytes: int, channel_count: int = 1
    ) -> None:
        self.frame_bytes = sample_bytes * channel_count
        self._unpack = unpack
        self._channel_count = channel_count
        self._partial_frame = b""

    @classmethod
    def from_encoding(cls, encoding: Encoding) -> Self:
        """Create a decoder of raw mono audio.

        Raises:
            AudioError: `encoding` is unknown.
        """
        if encoding not in SAMPLE_BYTES:
            suggestion = suggest_valid_name(encoding, SAMPLE_BYTES)
            raise AudioError(f"unknown encoding {encoding!r}; {suggestion}")
        if encoding == "s16le":
            # On long blocks, scaling takes less time and memory than a table lookup.
            return cls(unpack_int16, SAMPLE_BYTES[encoding])
        return cls(partial(decode_samples, encoding=encoding), SAMPLE_BYTES[encoding])

    def feed(self, data: bytes) -> Float32Array:
        """Return the frames that `data` completes, shaped (frames, channels)."""
        buffered = self._partial_frame + data
        self._partial_frame = buffered[self._count_complete_bytes(buffered) :]
        return self.decode(buffered)

    def decode(self, data: bytes) -> Float32Array:
        """Return the complete frames in `data` alone, without using or changing the buffer."""
        samples = self._unpack(data[: self._count_complete_bytes(data)])
        return convert_to_float32(samples.reshape(-1, self._channel_count))

    def _count_complete_bytes(self, data: bytes) -> int:
        return len(data) - len(data) % self.frame_bytes


def _convert_to_float[Float: np.floating](audio: np.ndarray, dtype: type[Float]) -> NDArray[Float]:
    if audio.dtype.kind == "f":
        return np.ascontiguousarray(audio, dtype)
    if audio.dtype not in (np.int16, np.int32):
        raise AudioError(f"samples must have dtype float, int16 or int32, got {audio.dtype}")
    converted = audio.astype(dtype)
    converted *= 2.0 ** (1 - 8 * audio.itemsize)
    return converted


@cache
def _build_encoding_table(encoding: str) -> NDArray[np.uint8]:
    """Return the G.711 code of every int16 sample, indexed by the sample's bits as uint16."""
    import soundfile

    samples = np.arange(1 << 16, dtype=np.uint16).view(np.int16)
    encoded = io.BytesIO()
    subtype = G711_SUBTYPES[encoding]
    soundfile.write(encoded, samples, _PLACEHOLDER_SAMPLE_RATE_HZ, subtype, format="RAW")
    return np.frombuffer(encoded.getvalue(), np.uint8)


@cache
def _build_decoding_table(encoding: str) -> Float32Array:
    """Return the sample of every s16le or G.711 code, indexed by the unsigned code."""
    sample_bytes = SAMPLE_BYTES[encoding]
    codes = np.arange(256**sample_bytes, dtype=f"<u{sample_bytes}").tobytes()
    if encoding == "s16le":
        return convert_to_float32(unpack_int16(codes))
    return unpack_subtype(codes, G711_SUBTYPES[encoding])
