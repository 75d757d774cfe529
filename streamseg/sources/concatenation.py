"""Files that hold several recordings, one after another.

FFmpeg reads concatenated MP3 and AAC correctly. The other formats need special handling:

- Chained Ogg and concatenated FLAC: FFmpeg fails when the codec parameters change, so
  `ChainedStreamReader` presents each stream as a file of its own.
- MP4, ASF, FLV and WavPack: FFmpeg silently stops after the first recording, so
  `ConcatenationDetector` looks for a second, which is reported as truncation.
- WAV and AIFF: the header of a second recording is reported as truncation too.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from streamseg.errors import TruncatedAudioError


class _ChainFormat(NamedTuple):
    #: Matches where a stream's leading pages end. Start markers before that are the stream's own.
    header_end: re.Pattern[bytes]
    #: The byte strings that can start the next stream.
    start_markers: tuple[bytes, ...]


#: The formats that `ChainedStreamReader` splits, by their magic number.
CHAIN_FORMATS = {
    # An Ogg link starts with one beginning-of-stream page (flag 2) for each of its tracks.
    b"OggS": _ChainFormat(re.compile(rb"OggS\0[\0\1\4\5]"), (b"OggS\0\2",)),
    b"fLaC": _ChainFormat(re.compile(rb"fLaC"), (b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")),
}
_CHAIN_READ_BYTES = 1 << 15

#: By the pattern that a file starts with, the pattern of a second recording inside it. Each of
#: those starts with a literal, which makes the search fast.
_SECOND_HEADER_PATTERNS = {
    rb"....ftyp": rb"ftyp(?<=\0\0\0.ftyp)[ -~]{4}",  # MP4
    rb"0&\xb2": rb"0&\xb2u\x8ef\xcf\x11\xa6\xd9\0\xaa",  # ASF
    rb"FLV": rb"FLV\x01.\0\0\0\x09\0\0\0\0",
    rb"wvpk": rb"APETAGEX.{24}wvpk",  # WavPack
}
#: Skipping this much of a file keeps its own header from matching.
_FIRST_HEADER_BYTES = 8
#: Consecutive search windows overlap by this much, which is longer than any match.
_SEARCH_OVERLAP_BYTES = 40

_PCM_HEADER_PATTERN = re.compile(rb"RIFF....WAVE|FORM....AIF[FC]", re.DOTALL)
_MAX_TRAILER_BYTES = 1 << 26
_PCM_CONCATENATION_REASON = "another recording is joined on, and was not read"


class ChainedStreamReader:
    """A file object that reaches end of file at the end of each stream in a chain.

    Args:
        read_input: returns at most the given number of the chain's bytes, and none at its end.
        magic: the chain's first four bytes, a key of `CHAIN_FORMATS`.
    """

    def __init__(self, read_input: Callable[[int], bytes], magic: bytes) -> None:
        self._read_input = read_input
        self._format = CHAIN_FORMATS[magic]
        self._is_in_header = True
        #: Input that may belong to the current stream or to the next.
        self._unassigned = b""
        #: Input of the current stream that `read` has not returned yet.
        self._unread = b""

    def __iter__(self) -> Iterator[Self]:
        """Yield this object once for each stream, discarding what was not read of the previous."""
        while True:
            yield self
            while self.read(_CHAIN_READ_BYTES):
                pass
            if not self._unassigned:
                return
            self._is_in_header = True

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes of the current stream, and none at its end."""
        if not self._unread:
            self._unread = self._read_current_stream()
        data = self._unread[:size]
        self._unread = self._unread[size:]
        return data

    def _read_current_stream(self) -> bytes:
        """Read input until some is known to belong to the current stream, or that stream ends."""
        while self._is_in_header or not self._unassigned.startswith(self._format.start_markers):
            byte_count = self._scan_header() if self._is_in_header else self._scan_body()
            if byte_count:
                return self._pop_unassigned(byte_count)
            data = self._read_input(_CHAIN_READ_BYTES)
            if not data:
                return self._pop_unassigned(len(self._unassigned))
            self._unassigned += data
        return b""

    def _scan_header(self) -> int:
        """Return how many unassigned bytes are certainly header, and note if the header ends."""
        header_end = self._format.header_end.search(self._unassigned)
        if not header_end:
            return self._get_tail_offset()
        self._is_in_header = False
        return header_end.end()

    def _scan_body(self) -> int:
        """Return how many unassigned bytes certainly precede the next stream."""
        data = self._unassigned
        markers = self._format.start_markers
        marker_offsets = [offset for offset in map(data.find, markers) if offset >= 0]
        if marker_offsets:
            return min(marker_offsets)
        for offset in range(self._get_tail_offset(), len(data)):
            if any(marker.startswith(data[offset:]) for marker in markers):
                return offset
        return len(data)

    def _get_tail_offset(self) -> int:
        """Return the first offset at which a marker could be split between two reads."""
        return max(0, len(self._unassigned) - len(self._format.start_markers[0]))

    def _pop_unassigned(self, byte_count: int) -> bytes:
        data = self._unassigned[:byte_count]
        self._unassigned = self._unassigned[byte_count:]
        return data


class ConcatenationDetector:
    """Searches an MP4, ASF, FLV or WavPack file for the header of a second recording.

    Args:
        header: the file's first bytes, which identify its format.

    Attributes:
        has_second_recording: whether the bytes fed so far hold such a header.
    """

    def __init__(self, header: bytes) -> None:
        self.has_second_recording = False
        self._patterns = [
            re.compile(second_header, re.DOTALL)
            for first_header, second_header in _SECOND_HEADER_PATTERNS.items()
            if re.match(first_header, header, re.DOTALL)
        ]
        self._overlap = b""
        self._skip_count = _FIRST_HEADER_BYTES

    @property
    def is_searching(self) -> bool:
        """Whether more bytes could change `has_second_recording`."""
        return bool(self._patterns) and not self.has_second_recording

    def feed(self, data: bytes) -> None:
        """Search the next bytes of the file. The first call starts at offset 0."""
        window = self._overlap + data[self._skip_count :]
        self._overlap = window[-_SEARCH_OVERLAP_BYTES:]
        self._skip_count = max(0, self._skip_count - len(data))
        if any(pattern.search(window) for pattern in self._patterns):
            self.has_second_recording = True


def stop_at_pcm_header(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes of `chunks` up to the first WAV or AIFF header.

    Raises:
        TruncatedAudioError: there is such a header.
    """
    for chunk in chunks:
        header = _PCM_HEADER_PATTERN.search(chunk)
        if header:
            yield chunk[: header.start()]
            raise TruncatedAudioError(_PCM_CONCATENATION_REASON)
        yield chunk


def reject_pcm_header(file: io.BufferedReader, prefix: bytes = b"") -> None:
    """Check what follows a recording: `prefix`, which is already read, and then `file`.

    Raises:
        TruncatedAudioError: it holds a WAV or AIFF header.
    """
    # `prefix` is searched alone first, because reading more of a pipe may block.
    search = _PCM_HEADER_PATTERN.search
    if search(prefix) or search(prefix + file.read(_MAX_TRAILER_BYTES)):
        raise TruncatedAudioError(_PCM_CONCATENATION_REASON)
