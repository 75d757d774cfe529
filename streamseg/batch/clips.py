"""Saves each unit of one tier as a WAV file."""

import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import soundfile

from streamseg.annotations.spans import SpanTracker
from streamseg.arrays import Float32Array
from streamseg.chunking.buffer import AudioBuffer
from streamseg.events import ALL_TIERS, Boundary, Tier
from streamseg.files import write_atomically
from streamseg.pcm import convert_to_int16

CLIP_NAME_PATTERN = re.compile(rf"({'|'.join(ALL_TIERS)})-\d{{5,}}\.wav")


def list_clips(directory: Path, tier: Tier) -> list[Path]:
    """Return the files in `directory` that are named like a clip of `tier`."""
    candidates = directory.glob(f"{tier}-*.wav")
    return [path for path in candidates if CLIP_NAME_PATTERN.fullmatch(path.name)]


class ClipWriter:
    """Writes a 16-bit mono clip as each unit ends, buffering only the audio that a unit may need.

    Args:
        directory: where clips such as `word-00012.wav` are written.
        tier: the tier whose units are saved.
        sample_rate: of the audio and of the clips, in Hz.
        can_replace: returns whether an existing clip may be overwritten or removed.
        accept_identical: whether an existing clip with the same content counts as written.

    Attributes:
        written_paths: the clips written so far.
    """

    def __init__(
        self,
        directory: Path,
        tier: Tier,
        sample_rate: int,
        *,
        can_replace: Callable[[Path], bool],
        accept_identical: bool,
    ) -> None:
        self._directory = directory
        self._tier = tier
        self._sample_rate = sample_rate
        self._can_replace = can_replace
        self._accept_identical = accept_identical
        self._buffer = AudioBuffer()
        self._span_tracker = SpanTracker()
        self.written_paths: set[Path] = set()

    def feed(
        self, samples: Float32Array, boundaries: list[Boundary], watermarks: Mapping[Tier, int]
    ) -> None:
        """Buffer a block of audio, and write the clip of each unit that `boundaries` ends.

        Args:
            samples: the next mono block, shaped (sample_count,).
            boundaries: those that the segmenter returned for that block.
            watermarks: for each tier, the sample before which no further boundary can fall.

        Raises:
            OutputError: if a clip cannot be written, or exists and may not be replaced.
        """
        self._buffer.append(samples)
        for span in map(self._span_tracker.add_boundary, boundaries):
            if span and span.tier == self._tier:
                path = self._directory / f"{span.tier}-{span.number:05}.wav"
                self._write_clip(path, self._buffer.read_range(span.start.sample, span.end.sample))
        open_start = self._span_tracker.open_starts.get(self._tier)
        self._buffer.discard_before(open_start.sample if open_start else watermarks[self._tier])

    def finish(self) -> None:
        """Remove the replaceable clips left by an earlier run that found more units."""
        for path in list_clips(self._directory, self._tier):
            if path not in self.written_paths and self._can_replace(path):
                path.unlink()

    def _write_clip(self, path: Path, samples: Float32Array) -> None:
        # Encode in memory, because libsndfile cannot propagate the errno of a failed write.
        wav_buffer = io.BytesIO()
        soundfile.write(wav_buffer, convert_to_int16(samples), self._sample_rate, format="WAV")
        with write_atomically(
            path, overwrite=self._can_replace(path), accept_identical=self._accept_identical
        ) as temporary_path:
            temporary_path.write_bytes(wav_buffer.getvalue())
        self.written_paths.add(path)
