"""The stream of blocks that every file decoder returns, and its conversion to mono."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.downmix import Downmixer
from streamseg.errors import AudioError, CorruptAudioError, TruncatedAudioError

#: The number of frames that a decoder reads at a time.
BLOCK_FRAMES = 1 << 16


class AudioStream(NamedTuple):
    """Decoded audio, which can be read once.

    Attributes:
        sample_rate: in Hz.
        blocks: shaped (frames, channels) from a decoder, and (frames,) once downmixed. If the
            audio is truncated or corrupt, `TruncatedAudioError` follows the last usable block.
        downmixer: holds the source's channel count; None unless the blocks are downmixed.
    """

    sample_rate: int
    blocks: Iterator[Float32Array]
    downmixer: Downmixer | None = None


def downmix_blocks(
    audio: AudioStream, downmixer: Downmixer, source_name: str, *, is_live: bool
) -> Iterator[Float32Array]:
    """Yield mono blocks, adding `source_name` and the position to decoder errors.

    Unless `is_live`, short blocks are merged to at least `BLOCK_FRAMES` frames, for speed. The
    daemon publishes these errors' messages, and the decoders' within them, as a `detail`.

    Raises:
        CorruptAudioError: the decoder skipped a part of the audio.
        TruncatedAudioError: the audio ends early, or decoding failed after the first block.
        AudioError: decoding failed before the first block.
    """
    frame_count = 0
    try:
        for block in _merge_blocks(audio.blocks, min_frames=1 if is_live else BLOCK_FRAMES):
            yield downmixer.feed(block)
            frame_count += len(block)
    except CorruptAudioError as error:
        raise CorruptAudioError(f"{source_name} {error}") from None
    except (AudioError, OSError) as error:
        if not frame_count and not isinstance(error, TruncatedAudioError):
            raise AudioError(f"{source_name}: {error}") from None
        raise TruncatedAudioError(
            f"{source_name} breaks off at {frame_count / audio.sample_rate:.2f} s ({error});"
            " the results up to there are kept"
        ) from None


def _merge_blocks(blocks: Iterator[Float32Array], min_frames: int) -> Iterator[Float32Array]:
    """Concatenate consecutive blocks of equal channel count. Flush before raising an error."""
    pending_blocks: list[Float32Array] = []
    pending_frames = 0

    def flush() -> Iterator[Float32Array]:
        nonlocal pending_frames
        if pending_blocks:
            yield np.concatenate(pending_blocks)
        pending_blocks.clear()
        pending_frames = 0

    try:
        for block in filter(len, blocks):
            if pending_blocks and block.shape[1:] != pending_blocks[0].shape[1:]:
                yield from flush()
            pending_blocks.append(block)
            pending_frames += len(block)
            if pending_frames >= min_frames:
                yield from flush()
    except AudioError, OSError:
        yield from flush()
        raise
    yield from flush()
