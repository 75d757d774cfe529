"""Opens a container, and selects its audio track and its time origin."""

import io
import itertools
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Protocol

import av
from av.container import InputContainer
from av.stream import Disposition

from streamseg.errors import AudioError, TruncatedAudioError
from streamseg.sources.ffmpeg.frames import FrameReader, LogRecords, log_reports_corruption
from streamseg.sources.ffmpeg.timeline import DURATION_TOLERANCE_SECONDS, TimedFrame

#: This many decodable frames in a row do not occur in raw audio by chance.
_PROBE_FRAME_COUNT = 3
#: FFmpeg's names for headerless linear PCM, such as "s16le".
_RAW_FORMAT_PATTERN = re.compile(r"[suf]\d+([lb]e)?")
#: By default FFmpeg ignores these codecs' checksums, and decodes corrupt data as noise.
_CHECKSUMMED_CODECS = ("flac", "wavpack", "tta", "ape")
#: In these formats the audio's duration is estimated from the file size, or is the video's.
_UNRELIABLE_DURATION_FORMATS = ("asf", "mpeg", "mpegts")

logger = logging.getLogger(__name__)


class ByteSource(Protocol):
    """A file object for PyAV, which seeks in it only if it also has a `seek` method."""

    def read(self, size: int, /) -> bytes:
        """Return at most `size` bytes, and none at end of file."""


def is_compressed_stream(data: bytes) -> bool:
    """Return whether `data`, which starts with a sync word, is MPEG or AC-3 and not raw audio."""
    with (
        suppress(av.FFmpegError, OSError),
        av.logging.Capture(),
        _open_container(io.BytesIO(data)) as container,
    ):
        if container.format.name in ("mpeg", "mpegts"):
            return True
        frames = list(itertools.islice(container.decode(), _PROBE_FRAME_COUNT))
        return len(frames) == _PROBE_FRAME_COUNT
    return False


def open_frames(
    source: ByteSource, track: int | None, stack: ExitStack
) -> tuple[int, Iterator[TimedFrame]]:
    """Open the container in `source`, and decode its first frame.

    Args:
        source: the container's bytes.
        track: as for `select_audio_stream`.
        stack: closes the container.

    Returns:
        The first frame's sample rate in Hz, and all frames with times from the recording's start.

    Raises:
        AudioError: the track does not exist, or no frame can be decoded.
    """
    # Corruption is detected from the log, so it must hold every warning.
    av.logging.set_level(max(av.logging.get_level() or 0, av.logging.WARNING))
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log_records:
            container = stack.enter_context(_open_container(source))
        stream = select_audio_stream(container, track)
        frames = FrameReader(
            container,
            stream,
            _get_stated_seconds(container, stream, log_records),
            follows_corruption=log_reports_corruption(log_records),
        ).read_frames()
        first_frame = next(frames)
    except av.FFmpegError, OSError, StopIteration, TruncatedAudioError:
        expected = "a known format" if hasattr(source, "seek") else "a known streamable format"
        raise AudioError(f"the input is not audio in {expected}, or is truncated") from None
    origin = _find_time_origin(container, first_frame)
    frames = shift_frame_times(itertools.chain([first_frame], frames), -origin)
    return first_frame.audio.sample_rate, frames


def shift_frame_times(frames: Iterator[TimedFrame], seconds: float) -> Iterator[TimedFrame]:
    """Yield `frames`, after adding `seconds`, in place, to each known time."""
    for frame in frames:
        if frame.time is not None:
            frame.time += seconds
        yield frame


def select_audio_stream(
    container: InputContainer, track: int | None, *, has_raw_options: bool = False
) -> av.AudioStream:
    """Return an audio stream of `container`, configured for decoding.

    Args:
        container: an open file or URL.
        track: the stream's number, from 1; None selects the default stream, or else the first.
        has_raw_options: whether `container` was opened with an encoding and a sample rate.

    Raises:
        AudioError: the stream does not exist or cannot be decoded. For a URL, the message is
            published as a `detail` and a `reason`.
    """
    streams = container.streams.audio
    if not streams:
        raise AudioError("it has no audio track")
    if track is not None and not 1 <= track <= len(streams):
        raise AudioError(f"there is no track {track}; choose one from 1 to {len(streams)}")
    if not has_raw_options and _RAW_FORMAT_PATTERN.fullmatch(container.format.name):
        raise AudioError("raw audio needs --rate and --encoding")  # FFmpeg would guess the rate.

    default_streams = [stream for stream in streams if stream.disposition & Disposition.default]
    stream = streams[track - 1] if track else (default_streams or streams)[0]
    if stream.codec_context is None:
        raise AudioError("FFmpeg has no decoder for its audio track's codec")
    stream.codec_context.thread_count = 1
    if stream.codec_context.name in _CHECKSUMMED_CODECS:
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    return stream


def is_duration_estimated(log_records: LogRecords) -> bool:
    """Return whether FFmpeg logged, on opening, that it derived the duration from the size."""
    return any("Estimating" in text for _, _, text in log_records)


def _open_container(source: ByteSource) -> InputContainer:
    # With no protocol allowed, a playlist in `source` cannot open any other file or URL.
    return av.open(source, "r", container_options={"protocol_whitelist": "none"})


def _get_stated_seconds(
    container: InputContainer, stream: av.AudioStream, log_records: LogRecords
) -> float:
    """Return the stream's duration according to the container; 0 if unknown or unreliable."""
    if container.format.name in _UNRELIABLE_DURATION_FORMATS or is_duration_estimated(log_records):
        return 0.0
    return float((stream.duration or 0) * (stream.time_base or 0))


def _find_time_origin(container: InputContainer, first_frame: TimedFrame) -> float:
    """Return the timestamp that counts as time 0: the video's first, or else the audio's."""
    audio_start = first_frame.time or 0.0
    for video in container.streams.video:
        if video.start_time is None or video.disposition & Disposition.attached_pic:
            continue
        video_start = float(video.start_time * (video.time_base or 0))
        if video_start > audio_start + DURATION_TOLERANCE_SECONDS:
            skipped_seconds = video_start - audio_start
            logger.warning("skipping %.2f s of audio before the first video frame", skipped_seconds)
        return video_start
    # Corruption may have removed the first frames. A transport stream's clock starts at an
    # arbitrary value, so there the first decoded frame is the only reference.
    if first_frame.follows_corruption and container.format.name != "mpegts":
        return 0.0
    return audio_start
