"""Decodes a whole file or pipe with FFmpeg, and checks that all of it was decoded."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import av
import numpy as np

from streamseg.arrays import Float32Array
from streamseg.errors import CorruptAudioError, TruncatedAudioError
from streamseg.sources.concatenation import (
    CHAIN_FORMATS,
    ChainedStreamReader,
    ConcatenationDetector,
    reject_pcm_header,
)
from streamseg.sources.ffmpeg.container import ByteSource, open_frames, shift_frame_times
from streamseg.sources.ffmpeg.timeline import RecordingTimeline, TimedFrame, TimestampGap
from streamseg.sources.stream import BLOCK_FRAMES, AudioStream
from streamseg.sources.wav import parse_stated_size

_SEARCH_READ_BYTES = 1 << 20

_MAX_OGG_PAGE_BYTES = 1 << 16
_OGG_HEADER_BYTES = 27
_OGG_FLAGS_OFFSET = 5
_OGG_SEGMENT_COUNT_OFFSET = 26
_OGG_END_OF_STREAM_FLAG = 4

_TRUNCATION_REASON = "the rest is missing"


def open_recording(
    file: io.BufferedReader, header: bytes, track: int | None, stack: ExitStack
) -> AudioStream:
    """Open a recording in any format that FFmpeg decodes.

    Args:
        file: a file or a pipe, positioned after `header`.
        header: the bytes that were read to detect the format.
        track: the audio track, from 1; None selects the container's default.
        stack: closes the decoder.

    Returns:
        The audio at its first frame's sample rate, with silence where frames are missing.

    Raises:
        AudioError: the track does not exist, or no frame can be decoded.
    """
    recording = _RecordingInput(file, header)
    sources = recording.split_streams()
    container_stack = stack.enter_context(ExitStack())
    with recording.propagate_interrupt():
        sample_rate, first_frames = open_frames(next(sources), track, container_stack)

    def read_blocks() -> Iterator[Float32Array]:
        with recording.propagate_interrupt():
            frames = _concatenate_streams(first_frames, sources, track, container_stack)
            yield from _convert_to_blocks(frames)
            recording.reject_second_recording()
        recording.require_complete()

    return AudioStream(sample_rate, read_blocks())


def _concatenate_streams(
    frames: Iterator[TimedFrame],
    following_sources: Iterator[ByteSource],
    track: int | None,
    container_stack: ExitStack,
) -> Iterator[TimedFrame]:
    """Yield `frames`, then those of each following source, timed from the end of the previous."""
    end_time = 0.0
    while True:
        for frame in frames:
            yield frame
            start_time = end_time if frame.time is None else frame.time
            end_time = start_time + frame.audio.samples / frame.audio.sample_rate
        source = next(following_sources, None)
        if source is None:
            return
        # A radio stream starts a new link for every song, so containers must not accumulate.
        container_stack.close()
        _, frames = open_frames(source, track, container_stack)
        frames = shift_frame_times(frames, end_time)


def _convert_to_blocks(frames: Iterator[TimedFrame]) -> Iterator[Float32Array]:
    """Yield blocks shaped (frames, channels), with silence in the gaps between `frames`."""
    timeline = RecordingTimeline()
    try:
        for frame in frames:
            for output in timeline.align_frame(frame):
                if isinstance(output, TimestampGap):
                    yield from _generate_silence(output, frame.audio.layout.nb_channels)
                else:
                    yield output
    except av.FFmpegError as error:
        raise TruncatedAudioError(str(error.strerror).lower()) from None
    if timeline.corruption_time is not None:
        raise CorruptAudioError(
            f"is damaged at {timeline.corruption_time:.2f} s; the rest was read"
        )


def _generate_silence(gap: TimestampGap, channel_count: int) -> Iterator[Float32Array]:
    for remaining_frames in range(gap.sample_count, 0, -BLOCK_FRAMES):
        yield np.zeros((min(remaining_frames, BLOCK_FRAMES), channel_count), np.float32)


class _RecordingInput:
    """The bytes of a recording: `header`, which is already read, and then the rest of `file`.

    It inspects the bytes as they pass, because FFmpeg reports neither a second recording after
    the first nor the truncation of Ogg, AVI and WAV.
    """

    def __init__(self, file: io.BufferedReader, header: bytes) -> None:
        self._file = file
        self._header = header
        self._magic = header[:4]
        self._unread_header = io.BytesIO(header)
        self._detector = ConcatenationDetector(header)
        #: Known only if FFmpeg reads `file` directly.
        self._file_size: int | None = None
        #: The latest bytes that `read` returned, enough for one Ogg page.
        self._tail = b""
        self._interrupt: BaseException | None = None

    def split_streams(self) -> Iterator[ByteSource]:
        """Return a file object for each stream of a chain, or one for any other recording."""
        if self._magic in CHAIN_FORMATS:
            return iter(ChainedStreamReader(self.read, self._magic))
        if not self._file.seekable():
            return iter([self])
        self._file_size = self._file.seek(0, io.SEEK_END)
        self._file.seek(0)
        return iter([self._file])

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes, and none at end of file or after an interrupt."""
        if self._interrupt:
            return b""
        try:
            data = self._unread_header.read(size) or self._file.read1(size)
        except (KeyboardInterrupt, SystemExit) as interrupt:
            self._interrupt = interrupt
            return b""
        self._tail = self._tail[-_MAX_OGG_PAGE_BYTES:] + data
        self._detector.feed(data)
        return data

    @contextmanager
    def propagate_interrupt(self) -> Iterator[None]:
        """On exit, raise an interrupt that `read` caught. PyAV would have swallowed it."""
        try:
            yield
        finally:
            if self._interrupt:
                raise self._interrupt from None

    def reject_second_recording(self) -> None:
        """Search the remaining input, and raise `TruncatedAudioError` for a second recording."""
        if self._detector.is_searching and self._file.seekable():
            # FFmpeg read the file directly, so none of it has passed through `read`.
            self._file.seek(len(self._header))
        while self._detector.is_searching and self.read(_SEARCH_READ_BYTES):
            pass
        if self._detector.has_second_recording:
            raise TruncatedAudioError("a second recording is joined to it")

    def require_complete(self) -> None:
        """Raise `TruncatedAudioError` if an Ogg or RIFF container does not end where it should."""
        if self._magic == b"OggS" and not _ends_with_final_ogg_page(self._tail):
            raise TruncatedAudioError(_TRUNCATION_REASON)
        if self._magic == b"RIFF" and self._file_size is not None:
            self._require_riff_size(self._file_size)

    def _require_riff_size(self, file_size: int) -> None:
        stated_size = parse_stated_size(int.from_bytes(self._header[4:8], "little"))
        if not stated_size:
            return
        if file_size < stated_size:
            raise TruncatedAudioError(_TRUNCATION_REASON)
        if file_size > stated_size:
            self._file.seek(stated_size)
            reject_pcm_header(self._file)


def _ends_with_final_ogg_page(data: bytes) -> bool:
    """Return whether the last Ogg page in `data` is complete and ends its stream."""
    page = data[data.rfind(b"OggS\0") :].ljust(_OGG_HEADER_BYTES, b"\0")
    body_offset = _OGG_HEADER_BYTES + page[_OGG_SEGMENT_COUNT_OFFSET]
    segment_sizes = page[_OGG_HEADER_BYTES:body_offset]
    is_complete = len(page) >= body_offset + sum(segment_sizes)
    return is_complete and bool(page[_OGG_FLAGS_OFFSET] & _OGG_END_OF_STREAM_FLAG)
