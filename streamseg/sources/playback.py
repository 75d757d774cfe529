"""The reader that plays a file or a pipe as if it were a live source."""

import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE, STEP_SAMPLES
from streamseg.errors import AudioError
from streamseg.sources.block import RESAMPLER_LOOKAHEAD_SECONDS, AudioBlock
from streamseg.sources.file import open_audio
from streamseg.sources.options import SourceOptions

#: With more streams than this, blocks are longer, because a thread's wake-up then costs more than
#: the work that it does.
BATCHING_STREAM_THRESHOLD = 50
#: A file or pipe has stalled when its next block is this late.
STALL_TIMEOUT_SECONDS = 2.0


class FileReader:
    """A `Reader` of a file, which it paces, or of a pipe, which its writer paces.

    Args:
        path: as for `open_audio`.
        options: as for `open_audio`.
        speed: a file's playback speed as a multiple of real time; 0 is unlimited.
        stream_count: the number of streams that this process reads.
    """

    supports_backpressure = True

    def __init__(self, path: Path, options: SourceOptions, speed: float, stream_count: int) -> None:
        self._path = path
        self._options = options
        self._stop_event = threading.Event()
        self._speed = speed if path.is_file() else 0
        steps_per_block = math.ceil(self._speed * max(1, stream_count / BATCHING_STREAM_THRESHOLD))
        self._block_seconds = STEP_SAMPLES / SAMPLE_RATE * steps_per_block
        block_interval = self._block_seconds / self._speed if self._speed else 0
        self.stall_timeout_seconds: float | None = STALL_TIMEOUT_SECONDS + block_interval

    def read_blocks(self, start_event: threading.Event) -> Iterator[AudioBlock]:
        """Open the source, wait for `start_event`, and yield an empty block and then the audio.

        Raises:
            AudioError: the source cannot be opened, or is truncated or corrupt.
        """
        try:
            yield from self._play_source(start_event)
        except AudioError:
            # Stopping ends the input early, which a decoder reports as truncation.
            if not self._stop_event.is_set():
                raise

    def stop(self) -> None:
        """Make `read_blocks` end. Safe to call from any thread."""
        self._stop_event.set()

    def _play_source(self, start_event: threading.Event) -> Iterator[AudioBlock]:
        with open_audio(self._path, self._options, stop_event=self._stop_event) as audio:
            sample_rate = audio.sample_rate
            position = 0
            start_event.wait()
            yield AudioBlock.create_empty(position, sample_rate)
            started_at = time.monotonic()
            for decoded_block in audio.blocks:
                for samples in self._split_at_steps(decoded_block, position, sample_rate):
                    end = position + len(samples)
                    if self._speed:
                        due_at = started_at + end / sample_rate / self._speed
                        time.sleep(max(0, due_at - time.monotonic()))
                    yield AudioBlock(position, samples, sample_rate, time.time())
                    position = end

    def _split_at_steps(
        self, samples: Float32Array, position: int, sample_rate: int
    ) -> list[Float32Array]:
        """Split `samples`, which start at index `position`, just past engine step boundaries."""
        if not self._speed:
            return [samples]
        block_length = self._block_seconds * sample_rate
        lookahead = 0 if sample_rate == SAMPLE_RATE else RESAMPLER_LOOKAHEAD_SECONDS * sample_rate
        first_end = (lookahead - position) % block_length or block_length
        block_ends = np.arange(first_end, len(samples), block_length)
        return np.split(samples, block_ends.astype(int))
