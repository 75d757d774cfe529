"""Headers of the chunked PCM containers: WAV, RF64, Wave64, AIFF and CAF.

These bypass FFmpeg for three reasons. It waits for whole packets, which delays a live pipe. It
trusts the size in a header, which pipes and crashed recorders leave wrong. And it reports nothing
when a file is shorter than that size.

This module walks the chunks up to the samples, and libsndfile parses the sample format.
"""

import io
from functools import partial
from typing import Literal, NamedTuple

import soundfile

from streamseg.errors import AudioError
from streamseg.pcm import PcmDecoder, unpack_int16, unpack_subtype
from streamseg.sources.stream import AudioStream
from streamseg.sources.uncompressed import read_pcm_blocks

MAX_HEADER_BYTES = 1 << 26


class _ChunkLayout(NamedTuple):
    """How a container lays out its chunks. All numbers are in bytes."""

    byte_order: Literal["little", "big"]
    first_chunk_offset: int = 12
    id_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    #: What precedes the samples inside their chunk.
    preamble_bytes: int = 0
    #: Whether a chunk's size counts its own ID and size fields.
    size_includes_header: bool = False


#: By the container's magic number.
_CHUNK_LAYOUTS = {
    b"RIFF": _ChunkLayout("little"),
    b"RF64": _ChunkLayout("little"),
    b"RIFX": _ChunkLayout("big"),
    b"FORM": _ChunkLayout("big", preamble_bytes=8),  # AIFF
    b"riff": _ChunkLayout(  # Wave64
        "little",
        first_chunk_offset=40,
        id_bytes=16,
        size_bytes=8,
        alignment=8,
        size_includes_header=True,
    ),
    b"caff": _ChunkLayout("big", first_chunk_offset=8, size_bytes=8, alignment=1, preamble_bytes=4),
}
_SAMPLE_CHUNK_IDS = (b"data", b"SSND")
#: RF64 stores the size of its samples here, in 8 bytes of its first chunk.
_RF64_SIZE_OFFSET = 28

#: A writer that does not know the size stores one of these, or slightly less: about 2 or 4 GiB.
_PLACEHOLDER_SIZES = (0x7F000000, 0x80000000, 1 << 32)
_PLACEHOLDER_TOLERANCE_BYTES = 1 << 16
#: In a 64-bit field, the placeholder is near the maximum value.
_MIN_64_BIT_PLACEHOLDER = 1 << 62

#: The size of one sample, for each of libsndfile's uncompressed subtypes.
_SUBTYPE_BYTES = {
    "PCM_S8": 1,
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}


def open_wav(file: io.BufferedReader, header: bytearray) -> AudioStream | None:
    """Open the uncompressed samples of a chunked container.

    Args:
        file: positioned after `header`.
        header: the file's first bytes. Whatever more is read is appended, so that another
            decoder can start from it.

    Returns:
        The audio, or None if the file is in another container or is compressed.

    Raises:
        AudioError: the header is truncated or corrupt, or is of an unsupported big-endian WAV.
    """
    magic = bytes(header[:4])
    if magic not in _CHUNK_LAYOUTS or header[8:12] == b"AVI ":
        return None
    layout = _CHUNK_LAYOUTS[magic]
    parser = _HeaderParser(file, header, layout)
    body_offset, body_bytes = parser.find_sample_chunk()
    if magic == b"RF64":
        size_field = parser.read_integer(_RF64_SIZE_OFFSET, 8)
    else:
        size_field = max(0, body_bytes - layout.preamble_bytes)

    try:
        info = soundfile.info(io.BytesIO(parser.build_empty_file(body_offset)))
    except soundfile.LibsndfileError:
        if magic == b"RIFX":
            raise AudioError(
                "the sample format of this big-endian WAV (RIFX) is not supported; convert the file"
            ) from None
        return None
    if info.subtype not in _SUBTYPE_BYTES:
        return None

    endian = layout.byte_order.upper() if info.endian == "FILE" else info.endian
    blocks = read_pcm_blocks(
        file,
        _create_decoder(info.subtype, endian, info.channels),
        is_float=info.subtype in ("FLOAT", "DOUBLE"),
        stated_bytes=parse_stated_size(size_field),
    )
    return AudioStream(info.samplerate, blocks)


def parse_stated_size(size_field: int) -> int | None:
    """Return the size in bytes that a header field states, or None if it holds a placeholder."""
    is_placeholder = size_field >= _MIN_64_BIT_PLACEHOLDER or any(
        0 <= placeholder - size_field <= _PLACEHOLDER_TOLERANCE_BYTES
        for placeholder in _PLACEHOLDER_SIZES
    )
    return None if is_placeholder else size_field


def _create_decoder(subtype: str, endian: str, channel_count: int) -> PcmDecoder:
    sample_bytes = _SUBTYPE_BYTES[subtype]
    if subtype == "PCM_16" and endian == "LITTLE":
        return PcmDecoder(unpack_int16, sample_bytes, channel_count)
    unpack = partial(unpack_subtype, subtype=subtype, endian=endian)
    return PcmDecoder(unpack, sample_bytes, channel_count)


class _HeaderParser:
    """Reads header fields by offset without seeking, by extending `header` from `file`."""

    def __init__(self, file: io.BufferedReader, header: bytearray, layout: _ChunkLayout) -> None:
        self._file = file
        self._header = header
        self._layout = layout

    def find_sample_chunk(self) -> tuple[int, int]:
        """Return the offset and the stated size of the body of the chunk that holds the samples."""
        layout = self._layout
        chunk_header_bytes = layout.id_bytes + layout.size_bytes
        chunk_offset = layout.first_chunk_offset
        while True:
            # Wave64's IDs are GUIDs that start with WAV's four characters.
            chunk_id = self._read_field(chunk_offset, 4)
            body_bytes = self.read_integer(chunk_offset + layout.id_bytes, layout.size_bytes)
            if layout.size_includes_header:
                body_bytes = max(0, body_bytes - chunk_header_bytes)
            body_offset = chunk_offset + chunk_header_bytes
            if chunk_id in _SAMPLE_CHUNK_IDS:
                return body_offset, body_bytes
            padding_bytes = -body_bytes % layout.alignment
            chunk_offset = body_offset + body_bytes + padding_bytes

    def build_empty_file(self, body_offset: int) -> bytes:
        """Return a copy of the header whose sample chunk, at `body_offset`, holds no samples."""
        layout = self._layout
        before_size_field = bytes(self._header[: body_offset - layout.size_bytes])
        size_field = layout.preamble_bytes.to_bytes(layout.size_bytes, layout.byte_order)
        return before_size_field + size_field + self._read_field(body_offset, layout.preamble_bytes)

    def read_integer(self, offset: int, size: int) -> int:
        """Return the unsigned integer of `size` bytes at `offset`."""
        return int.from_bytes(self._read_field(offset, size), self._layout.byte_order)

    def _read_field(self, offset: int, size: int) -> bytes:
        end = offset + size
        missing_bytes = min(end, MAX_HEADER_BYTES) - len(self._header)
        self._header.extend(self._file.read(max(0, missing_bytes)))
        if len(self._header) < end:
            raise AudioError(
                f"the header is truncated or corrupt: expected a field at byte {offset},"
                f" but could read only {len(self._header)} bytes"
            )
        return bytes(self._header[offset:end])
