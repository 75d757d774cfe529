"""Creates, corrupts and reads recordings of the demo clip."""

import functools
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import correlate, resample_poly

from streamseg.demo import CLIP
from streamseg.errors import TruncatedAudioError
from streamseg.sources.file import open_audio
from streamseg.sources.options import SourceOptions
from streamseg.sources.readers import create_reader

SAMPLE_RATE = 16_000
#: libsndfile's subtype for each raw encoding.
RAW_SUBTYPES = {"s16le": "PCM_16", "f32le": "FLOAT", "mulaw": "ULAW", "alaw": "ALAW"}
#: FFmpeg options that add a video track of nine seconds.
VIDEO_OPTIONS = "-f lavfi -i color=s=16x16:d=9"


class Recording(NamedTuple):
    #: Mono, at `SAMPLE_RATE`.
    samples: np.ndarray
    #: The message of the `TruncatedAudioError` that followed the samples; empty if there was none.
    error: str


def transcode_demo(path, options=""):
    """Write the demo clip to `path` with FFmpeg, in the format of its suffix."""
    path.write_bytes(_run_ffmpeg(path.suffix, options))
    return path


@functools.cache
def _run_ffmpeg(suffix, options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"demo{suffix}")
        subprocess.run(["ffmpeg", "-v", "error", "-i", CLIP, *options.split(), path], check=True)
        return path.read_bytes()


def write_raw(path, samples, encoding):
    soundfile.write(path, samples, SAMPLE_RATE, RAW_SUBTYPES[encoding], "LITTLE", "RAW")
    return path


def zero_bytes(path, offset, byte_count):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(byte_count))


def read_recording(path, **options):
    blocks = []
    message = ""
    with open_audio(path, SourceOptions(**options)) as audio:
        try:
            blocks.extend(audio.blocks)
        except TruncatedAudioError as error:
            message = str(error)
    samples = resample_poly(np.concatenate(blocks), SAMPLE_RATE, audio.sample_rate)
    return Recording(samples, message)


def read_through_pipe(path, **options):
    with _open_pipe(path) as pipe_path:
        return read_recording(pipe_path, **options)


@contextmanager
def _open_pipe(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as writer:
        yield Path(f"/dev/fd/{writer.stdout.fileno()}")


def start_reader(source_input, **options):
    """Return the reader of a source and its blocks, with the start event already set."""
    start_event = threading.Event()
    start_event.set()
    reader = create_reader(
        str(source_input), SourceOptions(**options), speed=1, period_seconds=0.04
    )
    return reader, reader.read_blocks(start_event)


def measure_delay(samples, demo_samples):
    """Return the seconds by which the demo clip's seventh second is late in `samples`."""
    excerpt = demo_samples[6 * SAMPLE_RATE : 7 * SAMPLE_RATE]
    return correlate(samples, excerpt, "valid").argmax() / SAMPLE_RATE - 6
