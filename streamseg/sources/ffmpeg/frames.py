"""Decodes a recording's packets to frames with times, and detects corruption and truncation."""

from collections.abc import Iterator
from typing import override

import av
from av.container import InputContainer

from streamseg.errors import TruncatedAudioError
from streamseg.sources.ffmpeg.timeline import (
    DURATION_TOLERANCE_SECONDS,
    TIMESTAMP_JITTER_SECONDS,
    TimedFrame,
)

#: The level, component name and text of each message that `av.logging.Capture` collected.
type LogRecords = list[tuple[int, str, str]]

#: These components skip corrupt data, and report that only in FFmpeg's log.
_SELF_RECOVERING_COMPONENTS = ("matroska,webm", "ogg", "flac", "mpegts")
#: The MP3 demuxer returns the tags between concatenated files as packets.
_MP3_TAG_PREFIXES = (b"ID3", b"TAG", b"APE")


def log_reports_corruption(log_records: LogRecords) -> bool:
    """Return whether FFmpeg logged that it skipped corrupt data."""
    for level, component, text in log_records:
        is_error = level <= av.logging.ERROR or "corrupt" in text
        if is_error and component in _SELF_RECOVERING_COMPONENTS:
            return True
    return False


class FrameReader:
    """Decodes one audio stream of a recording, skipping the packets that are corrupt.

    Args:
        container: the open recording.
        stream: its audio stream to decode.
        stated_seconds: the stream's duration according to the container; 0 if it is unknown.
        follows_corruption: whether corrupt data was skipped while opening the container.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: av.AudioStream,
        stated_seconds: float,
        *,
        follows_corruption: bool,
    ) -> None:
        self._packets = container.demux(stream)
        self._format_name = container.format.name
        self._is_mp3 = self._format_name == "mp3"
        self._timer = _FRAME_TIMERS.get(self._format_name, _FrameTimer)()
        self._stated_seconds = stated_seconds
        #: Whether data was skipped since the latest frame.
        self._has_skipped_data = follows_corruption
        #: The end of the latest frame, in seconds.
        self._end_time = 0.0

    def read_frames(self) -> Iterator[TimedFrame]:
        """Yield the frames, with times on the container's clock.

        Raises:
            TruncatedAudioError: the frames end before the stated duration, or in corrupt data.
            av.FFmpegError: the demuxer cannot continue.
        """
        while True:
            with av.logging.Capture() as log_records:
                packet = self._read_packet()
                if packet is None:
                    break
                mp3_data = bytes(packet) if self._is_mp3 else b""
                if mp3_data.startswith(_MP3_TAG_PREFIXES):
                    continue
                # The MP3 decoder would skip leading zeros silently, and their duration with them.
                frames = None if mp3_data.startswith(b"\0") else _decode_packet(packet)
            self._timer.record_packet(packet.size, is_decoded=frames is not None)
            if frames is None or log_reports_corruption(log_records):
                self._has_skipped_data = True
            for frame in frames or []:
                yield self._attach_time(frame)
        self._require_complete()

    def _read_packet(self) -> av.Packet[av.AudioStream] | None:
        """Return the next packet, or None at the end of the stream."""
        try:
            return next(self._packets, None)
        except av.InvalidDataError:
            # On a pipe, FFmpeg mistakes WavPack's trailing tag for a corrupt block.
            if self._format_name == "wv" and self._reaches_stated_end(self._end_time):
                return None
            raise

    def _attach_time(self, frame: av.AudioFrame) -> TimedFrame:
        duration = frame.samples / frame.sample_rate
        time = self._timer.assign_time(frame, duration)
        elapsed_seconds = self._timer.elapsed_seconds
        self._end_time = max(elapsed_seconds, (time or 0) + duration)

        follows_corruption = self._has_skipped_data
        self._has_skipped_data = False
        # Tags and padding at the stated end are not corruption. Concatenated MP3s continue past
        # the duration that the first one states.
        if follows_corruption and not self._is_mp3 and self._reaches_stated_end(elapsed_seconds):
            follows_corruption = False
        return TimedFrame(frame, time, follows_corruption)

    def _require_complete(self) -> None:
        is_too_short = self._end_time < self._stated_seconds - DURATION_TOLERANCE_SECONDS
        may_end_in_padding = self._is_mp3 or self._reaches_stated_end(self._end_time)
        if is_too_short or (self._has_skipped_data and not may_end_in_padding):
            raise TruncatedAudioError("the rest is missing or damaged")

    def _reaches_stated_end(self, time: float) -> bool:
        return 0 < self._stated_seconds < time + TIMESTAMP_JITTER_SECONDS


def _decode_packet(packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame] | None:
    """Return the packet's frames, of which there may be none, or None if it is corrupt."""
    try:
        return packet.decode()
    except av.FFmpegError:
        return None


class _FrameTimer:
    """Takes each frame's time from the container's timestamps."""

    def __init__(self) -> None:
        #: The duration of all frames so far, including any that are known to be lost.
        self.elapsed_seconds = 0.0

    def record_packet(self, size: int, *, is_decoded: bool) -> None:
        """Account for a packet of `size` bytes, before its frames are timed."""

    def assign_time(self, frame: av.AudioFrame, duration: float) -> float | None:
        """Return the start of the next frame, which lasts `duration` seconds, if it is known."""
        self.elapsed_seconds += duration
        return frame.time

    def _advance_frames(self, lost_frame_count: int, duration: float) -> float:
        """Advance over lost frames and then one more, and return the start time of that one."""
        time = self.elapsed_seconds + duration * lost_frame_count
        self.elapsed_seconds = time + duration
        return time


class _AacFrameTimer(_FrameTimer):
    """Times bare AAC by counting packets.

    It has no timestamps, and those that FFmpeg generates assume the first sample rate throughout.
    """

    def __init__(self) -> None:
        super().__init__()
        self._corrupt_packet_count = 0

    @override
    def record_packet(self, size: int, *, is_decoded: bool) -> None:
        if not is_decoded:
            self._corrupt_packet_count += 1

    @override
    def assign_time(self, frame: av.AudioFrame, duration: float) -> float:
        lost_frame_count = self._corrupt_packet_count
        self._corrupt_packet_count = 0
        return self._advance_frames(lost_frame_count, duration)


class _Mp3FrameTimer(_FrameTimer):
    """Times MP3, which has no timestamps, by converting corrupt bytes at the mean frame size."""

    def __init__(self) -> None:
        super().__init__()
        #: The size of the frames in `elapsed_seconds`, and of the frame that is about to be timed.
        self._timed_bytes = 0
        #: The bytes skipped since the latest frame.
        self._corrupt_bytes = 0

    @override
    def record_packet(self, size: int, *, is_decoded: bool) -> None:
        if is_decoded:
            self._timed_bytes += size
        else:
            self._corrupt_bytes += size

    @override
    def assign_time(self, frame: av.AudioFrame, duration: float) -> float:
        timed_frame_count = self.elapsed_seconds / duration + 1
        lost_frame_count = round(self._corrupt_bytes / self._timed_bytes * timed_frame_count)
        self._timed_bytes += self._corrupt_bytes
        self._corrupt_bytes = 0
        return self._advance_frames(lost_frame_count, duration)


#: By FFmpeg's format name, the timers of the formats that have no timestamps.
_FRAME_TIMERS: dict[str, type[_FrameTimer]] = {"aac": _AacFrameTimer, "mp3": _Mp3FrameTimer}
