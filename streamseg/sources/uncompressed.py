"""Uncompressed samples, raw or from a container, decoded as soon as their bytes arrive."""

import io
import itertools
import logging
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.errors import AudioError, TruncatedAudioError
from streamseg.pcm import G711_SUBTYPES, PcmDecoder
from streamseg.sample_formats import Encoding
from streamseg.sources.concatenation import reject_pcm_header, stop_at_pcm_header
from streamseg.sources.stream import BLOCK_FRAMES, AudioStream

#: The encoding that a file's suffix implies, if the file has no header.
RAW_SUFFIX_ENCODINGS: dict[str, Encoding] = {
    ".raw": "s16le",
    ".pcm": "s16le",
    ".sw": "s16le",
    ".ul": "mulaw",
    ".ulaw": "mulaw",
    ".mulaw": "mulaw",
    ".al": "alaw",
    ".alaw": "alaw",
}
G711_SAMPLE_RATE_HZ = 8000

#: What may follow a container's samples.
_TRAILER_PATTERN = re.compile(
    rb"\0?(ID3|TAG|APETAG)"  # A tag.
    rb"|\0?[\w ]{4}(...[\0-\3]|\0\0)"  # A chunk with a plausible size, in either byte order.
    rb"|\0{,7}\w{4}\xf3\xac",  # A Wave64 chunk.
    re.DOTALL,
)
_TRAILER_PROBE_BYTES = 16

#: For 32-, 24- and 16-bit integers: a magnitude that audio on any smaller scale stays under, and
#: the full scale.
_INTEGER_SCALES = ((2.0**24, 2.0**31), (2.0**16, 2.0**23), (2.0**5, 2.0**15))
#: Larger magnitudes exceed every scale, and are ignored.
_MAX_MAGNITUDE = 2.0**32
#: Up to this fraction of the nonzero samples may be outliers that do not change the scale.
_MAX_OUTLIER_FRACTION = 0.005

logger = logging.getLogger(__name__)


def get_default_sample_rate(encoding: Encoding) -> int:
    """Return the sample rate in Hz that is assumed for raw audio in `encoding`."""
    return G711_SAMPLE_RATE_HZ if encoding in G711_SUBTYPES else SAMPLE_RATE


def open_raw(
    file: io.BufferedReader, prefix: bytes, encoding: Encoding | None, sample_rate: int | None
) -> AudioStream:
    """Open mono audio that has no header.

    Args:
        file: positioned after `prefix`.
        prefix: the first bytes of the audio, which were read to detect its format.
        encoding: by default s16le.
        sample_rate: in Hz; by default that of `get_default_sample_rate`, with a warning.

    Raises:
        AudioError: `encoding` is unknown, or `sample_rate` is None for a file of linear PCM.
    """
    is_linear_pcm_file = encoding in ("s16le", "f32le") and file.seekable()
    encoding = encoding or "s16le"
    decoder = PcmDecoder.from_encoding(encoding)
    if sample_rate is None:
        if is_linear_pcm_file:
            raise AudioError(f"raw {encoding} audio has no stored sample rate; pass --rate")
        sample_rate = get_default_sample_rate(encoding)
        logger.warning(
            "no header: assuming %s at %d Hz; --rate overrides it", encoding, sample_rate
        )
    blocks = read_pcm_blocks(file, decoder, is_float=encoding == "f32le", prefix=prefix)
    return AudioStream(sample_rate, blocks)


def read_pcm_blocks(
    file: io.BufferedReader,
    decoder: PcmDecoder,
    *,
    is_float: bool,
    stated_bytes: int | None = None,
    prefix: bytes = b"",
) -> Iterator[Float32Array]:
    """Decode samples from the current position of `file`.

    Args:
        file: a file or a pipe.
        decoder: for the sample format.
        is_float: whether the samples are floats, which are rescaled if they have an integer scale.
        stated_bytes: the size of the samples according to a header; None reads to end of file.
        prefix: sample bytes that are already read. Only for `stated_bytes=None`.

    Yields:
        Blocks shaped (frames, channels), which may be empty.

    Raises:
        TruncatedAudioError: `file` ends before `stated_bytes`, or holds a second recording.
    """
    read_size = BLOCK_FRAMES * decoder.frame_bytes
    estimator = _FullScaleEstimator()
    if is_float and file.seekable():
        # A quiet start does not show the scale, so all of the file is scanned first.
        start_offset = file.tell()
        for chunk in iter(partial(file.read, read_size), b""):
            estimator.add_samples(decoder.decode(chunk))
        file.seek(start_offset)

    if stated_bytes is None:
        chunks = _read_to_end(file, read_size, prefix)
    else:
        chunks = _read_stated_size(file, read_size, stated_bytes)
    for samples in map(decoder.feed, chunks):
        if is_float:
            estimator.add_samples(samples)
            samples = samples / estimator.full_scale
        yield samples


def _read_to_end(file: io.BufferedReader, read_size: int, prefix: bytes) -> Iterator[bytes]:
    chunks = iter(partial(file.read1, read_size), b"")
    return stop_at_pcm_header(itertools.chain([prefix], chunks))


def _read_stated_size(
    file: io.BufferedReader, read_size: int, stated_bytes: int
) -> Iterator[bytes]:
    """Yield the next `stated_bytes` bytes, and any samples that continue beyond them."""
    remaining_bytes = stated_bytes
    while remaining_bytes:
        chunk = file.read1(min(read_size, remaining_bytes))
        if not chunk:
            raise TruncatedAudioError("it is shorter than its header says")
        remaining_bytes -= len(chunk)
        yield chunk

    following_bytes = file.read(_TRAILER_PROBE_BYTES)
    if len(following_bytes) < _TRAILER_PROBE_BYTES:
        return
    if _TRAILER_PATTERN.match(following_bytes):
        reject_pcm_header(file, following_bytes)
    else:
        # A recorder that crashed leaves a header that covers only its first blocks.
        yield from _read_to_end(file, read_size, following_bytes)


class _FullScaleEstimator:
    """Estimates the full scale of floats, which some programs write on the scale of integers."""

    def __init__(self) -> None:
        self._nonzero_count = 0
        self._exceeding_counts = [0] * len(_INTEGER_SCALES)

    @property
    def full_scale(self) -> float:
        """The estimate from all samples added so far; 1 for normal float audio."""
        max_outlier_count = _MAX_OUTLIER_FRACTION * self._nonzero_count
        for count, (_, full_scale) in zip(self._exceeding_counts, _INTEGER_SCALES, strict=True):
            if count > max_outlier_count:
                return full_scale
        return 1.0

    def add_samples(self, samples: Float32Array) -> None:
        magnitudes = np.abs(samples)
        magnitudes = magnitudes[magnitudes <= _MAX_MAGNITUDE]  # Also drops NaN.
        self._nonzero_count += int(np.count_nonzero(magnitudes))
        for index, (threshold, _) in enumerate(_INTEGER_SCALES):
            self._exceeding_counts[index] += int(np.count_nonzero(magnitudes > threshold))
