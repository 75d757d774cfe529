"""One connection to a URL, through FFmpeg.

A URL may hold a password, so no message quotes it. The messages of `ConnectionLostError` are
published as a status's `detail` and a gap's `reason`.
"""

import logging
import re
import warnings
from collections import OrderedDict
from collections.abc import Generator, Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

from streamseg.arrays import Float32Array
from streamseg.errors import AudioError, suggest_valid_name
from streamseg.sources.ffmpeg.container import is_duration_estimated, select_audio_stream
from streamseg.sources.ffmpeg.timeline import (
    DURATION_TOLERANCE_SECONDS,
    LiveTimeline,
    TimedFrame,
    TimestampGap,
)
from streamseg.sources.options import SourceOptions
from streamseg.sources.uncompressed import get_default_sample_rate

SCHEMES = ("http", "https", "rtsp", "rtsps", "rtp", "rtmp", "rtmps", "tcp", "udp", "mmsh", "mmst")
#: The protocols that a URL, or a playlist behind it, may use. None of them opens a local file.
ALLOWED_PROTOCOLS = (*SCHEMES, "tls", "srtp", "crypto", "httpproxy")

OPEN_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 3.0
#: Longer, because a playlist delivers its audio a segment at a time.
PLAYLIST_READ_TIMEOUT_SECONDS = 30.0
#: Over ten minutes of AAC at 48 kHz.
MAX_HISTORY_PACKETS = 30_000

_PLAYLIST_URL_PATTERN = re.compile(r"\.(m3u8|mpd)\b")
_PLAYLIST_FORMATS = ("hls", "dash")
_LOOPBACK_LISTENER_PATTERN = re.compile(r"(?:rtp|udp)://(?P<host>127\.[\d.]+|localhost):")

# FFmpeg's messages quote URLs, and some come from its own threads, where they cannot be captured.
logging.getLogger("libav").propagate = False
logging.getLogger("libav").addHandler(logging.NullHandler())
# Each protocol uses only some of the container options. PyAV attributes the warning to the caller
# of `av.open`.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)


class ConnectionLostError(AudioError):
    """A server is unreachable or has stopped sending. Reconnecting may succeed."""


class ReceivedAudio(NamedTuple):
    """The audio of one decoded frame.

    Attributes:
        samples: shaped (frames, channels).
        sample_rate: in Hz; constant within a connection.
        missing_count: the number of samples that the timestamps show to be missing before these.
        is_resumed: whether this connection continues exactly where the previous one stopped.
    """

    samples: Float32Array
    sample_rate: int
    missing_count: int
    is_resumed: bool = False

    @property
    def duration_seconds(self) -> float:
        """The duration, including the missing samples."""
        return (self.missing_count + len(self.samples)) / self.sample_rate


class PacketHistory:
    """Remembers a playlist's latest packets, because a new connection repeats old segments."""

    def __init__(self) -> None:
        self._hashes: OrderedDict[int, None] = OrderedDict()

    def add_if_new(self, packet: av.Packet[av.AudioStream]) -> bool:
        """Remember `packet`, and return whether its timestamp and content were new."""
        packet_hash = hash((packet.pts, bytes(packet)))
        if packet_hash in self._hashes:
            return False
        self._hashes[packet_hash] = None
        if len(self._hashes) > MAX_HISTORY_PACKETS:
            self._hashes.popitem(last=False)
        return True


def validate_url(url: str) -> str:
    """Return `url` with its scheme in lower case, as FFmpeg requires.

    Raises:
        AudioError: the scheme is not in `SCHEMES`.
    """
    scheme, colon, remainder = url.partition(":")
    if scheme.lower() not in SCHEMES:
        raise AudioError(
            f"URL scheme {scheme}:// is not supported; {suggest_valid_name(scheme, SCHEMES)}"
        )
    return scheme.lower() + colon + remainder


def receive_audio(
    url: str, options: SourceOptions, history: PacketHistory
) -> Generator[ReceivedAudio]:
    """Connect to `url` and yield its audio. Return only at the end of a complete recording.

    Args:
        url: with a scheme in `SCHEMES`.
        options: select the track, and describe raw audio.
        history: shared by all connections to `url`. A playlist's packets in it are dropped.

    Raises:
        ConnectionLostError: the connection failed or timed out, or a live stream ended.
        AudioError: `url` is invalid.
    """
    url = validate_url(url)
    try:
        with av.logging.Capture() as log_records:
            container = _open_url(url, options)
        with container:
            stated_seconds = (container.duration or 0) / av.time_base
            received_seconds = yield from _read_container(container, options, history)
    except av.ExitError:
        raise ConnectionLostError("the server is sending nothing") from None
    except (av.FFmpegError, OSError) as error:
        raise ConnectionLostError(f"the URL cannot be read: {error.strerror}") from None
    except AudioError as error:  # The track may exist on the next connection.
        raise ConnectionLostError(f"the URL cannot be read: {error}") from None
    except UnicodeError:
        raise AudioError("the URL is not valid text") from None

    is_live = not stated_seconds
    is_truncated = received_seconds <= stated_seconds - DURATION_TOLERANCE_SECONDS
    # An estimated duration may be longer than the recording.
    if is_live or (is_truncated and not is_duration_estimated(log_records)):
        raise ConnectionLostError("the stream has stopped")


def _open_url(url: str, options: SourceOptions) -> InputContainer:
    container_options = {
        "protocol_whitelist": ",".join(ALLOWED_PROTOCOLS),
        "tls_verify": "1",
        "rtsp_flags": "prefer_tcp" if url.startswith("rtsp") else "0",
        # By default FFmpeg analyzes five seconds of a stream before it returns any.
        "analyzeduration": "500000",  # Microseconds.
        "max_probe_packets": "4",
    }
    if options.encoding:
        sample_rate = options.sample_rate or get_default_sample_rate(options.encoding)
        container_options["sample_rate"] = str(sample_rate)
    if loopback := _LOOPBACK_LISTENER_PATTERN.match(url):
        container_options["localaddr"] = loopback["host"]  # FFmpeg would listen on every address.

    is_playlist = _PLAYLIST_URL_PATTERN.search(url)
    read_timeout = PLAYLIST_READ_TIMEOUT_SECONDS if is_playlist else READ_TIMEOUT_SECONDS
    return av.open(
        url,
        "r",
        format=options.encoding,
        container_options=container_options,
        timeout=(OPEN_TIMEOUT_SECONDS, read_timeout),
    )


def _read_container(
    container: InputContainer, options: SourceOptions, history: PacketHistory
) -> Generator[ReceivedAudio, None, float]:
    """Yield the audio that is not a repeat, and return the seconds received, repeats included."""
    stream = select_audio_stream(container, options.track, has_raw_options=bool(options.encoding))
    is_playlist = container.format.name in _PLAYLIST_FORMATS
    timeline = LiveTimeline()
    is_resumed = False
    received_seconds = 0.0
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue  # The next frame's timestamp reveals the gap.
        packet_audio = list(_align_frames(frames, timeline, is_resumed=is_resumed))
        received_seconds += sum(audio.duration_seconds for audio in packet_audio)
        if is_playlist and not history.add_if_new(packet):
            is_resumed = True
        else:
            yield from packet_audio
    return received_seconds


def _align_frames(
    frames: list[av.AudioFrame], timeline: LiveTimeline, *, is_resumed: bool
) -> Iterator[ReceivedAudio]:
    for frame in frames:
        missing_count = 0
        for output in timeline.align_frame(TimedFrame(frame, frame.time)):
            if isinstance(output, TimestampGap):
                missing_count = output.sample_count
            else:
                yield ReceivedAudio(output, timeline.sample_rate, missing_count, is_resumed)
                missing_count = 0
