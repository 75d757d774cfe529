"""Segmentation of a whole recording, with the same engine as a live stream."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from streamseg.annotations.spans import SpanTracker
from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.downmix import Downmixer
from streamseg.errors import AudioError, SettingsError, TruncatedAudioError
from streamseg.events import DEFAULT_TIERS, Boundary, Tier, validate_tier
from streamseg.pcm import convert_to_float32, validate_sample_rate
from streamseg.sample_formats import Encoding
from streamseg.segmenter import Segmenter
from streamseg.settings import Settings, preset_settings
from streamseg.sources.file import open_audio
from streamseg.sources.options import SourceOptions
from streamseg.sources.stream import BLOCK_FRAMES, AudioStream


@dataclass(frozen=True)
class Segmentation:
    """The boundaries of a recording.

    Attributes:
        boundaries: in the order in which the live engine emits them.
        sample_rate: of the recording, in Hz.
        duration: of the audio that was read, in seconds.
        incomplete: why the recording is truncated or corrupt; None if it is intact.
        tiers: the tiers that were computed.
    """

    boundaries: list[Boundary]
    sample_rate: int
    duration: float
    incomplete: str | None = None
    tiers: tuple[Tier, ...] = DEFAULT_TIERS

    def times(self, tier: Tier) -> Float64Array:
        """Return the tier's boundary times in seconds, ascending, shaped (boundaries,).

        Raises:
            SettingsError: `tier` is unknown or was not computed.
        """
        return np.array([boundary.time for boundary in self._select_boundaries(tier)], np.float64)

    def intervals(self, tier: Tier) -> Float64Array:
        """Return the start and end of each of the tier's units in seconds, shaped (units, 2).

        Raises:
            SettingsError: `tier` is unknown or was not computed.
        """
        tracker = SpanTracker()
        spans = [tracker.add_boundary(boundary) for boundary in self._select_boundaries(tier)]
        return np.array([(span.start.time, span.end.time) for span in spans if span]).reshape(-1, 2)

    def _select_boundaries(self, tier: Tier) -> list[Boundary]:
        validate_tier(tier)
        if tier not in self.tiers:
            raise SettingsError(
                f"tier {tier!r} was not computed, only {', '.join(self.tiers)}; add it to `tiers`"
            )
        return [boundary for boundary in self.boundaries if boundary.tier == tier]


class SegmentationRun:
    """One pass of the engine over decoded audio, which can be consumed block by block.

    Attributes:
        segmenter: the engine that the audio is fed to.
        incomplete: after the pass, why the audio is truncated or corrupt; None if it is intact.
    """

    def __init__(
        self, audio: AudioStream, settings: Settings, tiers: Iterable[str] | None = None
    ) -> None:
        self.segmenter = Segmenter(audio.sample_rate, settings=settings, tiers=tiers)
        self.incomplete: str | None = None
        self._blocks = audio.blocks

    @property
    def duration(self) -> float:
        """The seconds of audio processed so far."""
        return self.segmenter.position / self.segmenter.sample_rate

    def __iter__(self) -> Iterator[tuple[Float32Array, list[Boundary]]]:
        """Yield each mono block with the boundaries that it finalizes. The last block is empty."""
        try:
            for block in self._blocks:
                yield block, self.segmenter.feed(block)
        except TruncatedAudioError as error:
            self.incomplete = str(error)
        yield np.zeros(0, np.float32), self.segmenter.finish()

    def collect_result(self) -> Segmentation:
        """Process all the audio and return its segmentation."""
        return self.build_result([boundary for _, boundaries in self for boundary in boundaries])

    def build_result(self, boundaries: list[Boundary]) -> Segmentation:
        """Return the segmentation made of `boundaries`, which the caller collected by iterating."""
        return Segmentation(
            boundaries=boundaries,
            sample_rate=self.segmenter.sample_rate,
            duration=self.duration,
            incomplete=self.incomplete,
            tiers=self.segmenter.tiers,
        )


def segment(
    audio: str | os.PathLike[str] | ArrayLike,
    sample_rate: int | None = None,
    *,
    preset: str = "default",
    tiers: Iterable[str] | None = None,
    channel: int | None = None,
    track: int | None = None,
    encoding: Encoding | None = None,
    settings: Settings | None = None,
) -> Segmentation:
    """Find the speech, word and phone boundaries of a recording.

    Args:
        audio: a path, or float, int16 or int32 samples shaped (frames,) or (frames, channels).
        sample_rate: of an array or a raw file, in Hz.
        preset: "default", "low-latency", "accurate" or "paper".
        tiers: the tiers to compute; by default speech, word and phone.
        channel: the channel to read, from 1; by default all are downmixed.
        track: a file's audio track to read, from 1; by default the container's default track.
        encoding: of a raw file: "s16le", "f32le", "mulaw" or "alaw".
        settings: replaces `preset`; see `preset_settings`.

    Returns:
        The boundaries. For a truncated or corrupt file they cover the audio that could be read,
        `incomplete` gives the reason, and a `UserWarning` is issued.

    Raises:
        AudioError: `audio` cannot be read, or an argument does not apply to it.
        SettingsError: `preset` or a tier is unknown.

    Example:
        >>> word_intervals = segment("talk.wav").intervals("word")
    """
    options = SourceOptions(
        channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
    )
    source: AbstractContextManager[AudioStream]
    if isinstance(audio, str | os.PathLike):
        source = open_audio(Path(audio), options)
    else:
        source = nullcontext(_open_array(audio, options))
    with source as stream:
        run = SegmentationRun(stream, settings or preset_settings(preset), tiers)
        result = run.collect_result()
    if result.incomplete:
        warnings.warn(result.incomplete, stacklevel=2)
    return result


def _open_array(samples: ArrayLike, options: SourceOptions) -> AudioStream:
    if options.sample_rate is None:
        raise AudioError(
            "an array requires sample_rate, got None; call segment(samples, sample_rate=16_000)"
        )
    if options.track is not None or options.encoding is not None:
        raise AudioError(
            f"track and encoding apply only to files, got track={options.track!r} and"
            f" encoding={options.encoding!r} with an array; omit them"
        )
    downmixer = Downmixer(validate_sample_rate(options.sample_rate), options.channel)
    return AudioStream(options.sample_rate, _split_array(np.asarray(samples), downmixer))


def _split_array(samples: np.ndarray, downmixer: Downmixer) -> Iterator[Float32Array]:
    """Yield mono blocks, so that a long array is never converted all at once."""
    # Validates the shape and dtype of a scalar or an empty array too, which yield no block.
    convert_to_float32(samples[:BLOCK_FRAMES] if samples.ndim else samples)
    for start in range(0, len(samples), BLOCK_FRAMES):
        yield downmixer.feed(samples[start : start + BLOCK_FRAMES])
