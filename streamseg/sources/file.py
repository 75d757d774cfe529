"""Opens a file or a pipe as mono audio, and selects the decoder by its first bytes.

A header takes precedence over the file's suffix. Audio is read as raw only if it has no header,
and either it comes from a pipe or its encoding is given by an option or by the suffix.

FFmpeg is slow to import, so it is imported only for a file that needs it.
"""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streamseg.engine.downmix import Downmixer
from streamseg.errors import AudioError
from streamseg.pcm import validate_sample_rate
from streamseg.sources.options import DEFAULT_SOURCE_OPTIONS, SourceOptions
from streamseg.sources.pipes import STDIN, StoppableFile
from streamseg.sources.stream import AudioStream, downmix_blocks
from streamseg.sources.uncompressed import RAW_SUFFIX_ENCODINGS, open_raw
from streamseg.sources.wav import open_wav

#: Enough for every magic number below.
_MAGIC_BYTES = 12
_CONTAINER_MAGIC_PATTERN = re.compile(
    rb"RIF[FX]|RF64|riff|FORM|caff|NIST|\.snd"  # WAV, Wave64, AIFF, CAF, SPHERE, AU
    rb"|fLaC|wvpk|TTA1|MAC "  # FLAC, WavPack, True Audio, Monkey's Audio
    rb"|OggS|ID3|#!AMR"  # Ogg, tagged MP3 or AAC, AMR
    rb"|\x1aE\xdf|FLV|0&\xb2|....ftyp",  # Matroska, FLV, ASF, MP4
    re.DOTALL,
)
#: These are so short that raw audio can start with them by chance.
_SYNC_WORD_PATTERN = re.compile(
    rb"\xff[\xfb\xf3\xe3\xf1\xf9\xfd\xf5]"  # MP2, MP3, AAC
    rb"|G@[\0\x11]|\0\0\x01\xba"  # MPEG transport and program streams
    rb"|\x0bw"  # AC-3
)
#: Enough for three frames of any format with a sync word.
_SYNC_PROBE_BYTES = 8192


@contextmanager
def open_audio(
    path: Path,
    options: SourceOptions = DEFAULT_SOURCE_OPTIONS,
    *,
    stop_event: threading.Event | None = None,
) -> Iterator[AudioStream]:
    """Open a recording for streaming.

    Args:
        path: a file, a pipe, or `STDIN`.
        options: select the channel and track, and describe raw audio.
        stop_event: once it is set, nothing more is read and the input appears to end. A decoder may
            report that as truncation.

    Yields:
        The audio, as float32 blocks shaped (frames,), valid inside the `with` statement.

    Raises:
        AudioError: `path` cannot be opened or decoded, or `options` contradict its header.
    """
    source_name = "standard input" if path == STDIN else str(path)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(_open_file(path, stop_event))
            audio = _open_decoder(file, path, options, stack)
            if options.sample_rate not in (None, audio.sample_rate):
                raise AudioError(
                    f"the sample rate is {audio.sample_rate} Hz, but --rate is"
                    f" {options.sample_rate}; --rate is only for raw audio"
                )
            downmixer = Downmixer(validate_sample_rate(audio.sample_rate), options.channel)
        except OSError as error:
            raise AudioError(f"{source_name}: {error.strerror}; check the path") from None
        except AudioError as error:
            raise AudioError(f"{source_name}: {error}") from None
        blocks = downmix_blocks(audio, downmixer, source_name, is_live=not file.seekable())
        yield AudioStream(audio.sample_rate, blocks, downmixer)


def _open_file(path: Path, stop_event: threading.Event | None) -> io.BufferedReader:
    is_stdin = path == STDIN
    file = 0 if is_stdin else path
    raw_file = (
        StoppableFile(file, stop_event) if stop_event else io.FileIO(file, closefd=not is_stdin)
    )
    return io.BufferedReader(raw_file)


def _open_decoder(
    file: io.BufferedReader, path: Path, options: SourceOptions, stack: ExitStack
) -> AudioStream:
    """Detect the format, and return the audio with all its channels."""
    header = bytearray(file.read(_MAGIC_BYTES))
    if not header:
        raise AudioError("the input is empty (0 bytes)")

    raw_encoding = options.encoding or RAW_SUFFIX_ENCODINGS.get(path.suffix.lower())
    may_be_raw = raw_encoding or path == STDIN or not file.seekable()
    is_raw_expected = bool(raw_encoding or options.sample_rate)
    if may_be_raw and not _detect_header(file, header, is_raw_expected=is_raw_expected):
        audio = open_raw(file, bytes(header), raw_encoding, options.sample_rate)
        _require_first_track(options.track)
        return audio
    if options.encoding:
        raise AudioError(
            f"the input has a header, but --encoding is {options.encoding!r};"
            " --encoding is only for raw audio"
        )

    wav_audio = open_wav(file, header)
    if wav_audio:
        _require_first_track(options.track)
        return wav_audio

    from streamseg.sources.ffmpeg.recording import open_recording

    return open_recording(file, bytes(header), options.track, stack)


def _detect_header(file: io.BufferedReader, header: bytearray, *, is_raw_expected: bool) -> bool:
    """Return whether the input describes its own format. Append what is read to `header`."""
    has_sync_word = bool(_SYNC_WORD_PATTERN.match(header))
    if has_sync_word and is_raw_expected:
        from streamseg.sources.ffmpeg.container import is_compressed_stream

        header.extend(file.read(_SYNC_PROBE_BYTES))
        return is_compressed_stream(bytes(header))
    return has_sync_word or bool(_CONTAINER_MAGIC_PATTERN.match(header))


def _require_first_track(track: int | None) -> None:
    if track not in (None, 1):
        raise AudioError(f"there is no track {track}; uncompressed audio has only track 1")
