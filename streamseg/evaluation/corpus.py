"""Load a corpus's recordings and the reference labels stored beside them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from streamseg.annotations.intervals import Annotation
from streamseg.annotations.readers import find_label_files, read_labels
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.engine.resampling import Resampler
from streamseg.errors import LabelError
from streamseg.events import Tier
from streamseg.sources.file import open_audio

#: Labels may end this long after the audio: label files round their times, and codecs trim audio.
DURATION_TOLERANCE_SECONDS = 0.5


def load_reference_labels(
    audio_path: Path, tier_names: Mapping[Tier, str] | None = None
) -> Annotation:
    """Find and read the label files of `audio_path`; `tier_names` is as in `read_labels`.

    Raises:
        LabelError: there is no label file, or one is invalid.
    """
    label_paths = find_label_files(audio_path)
    if not label_paths:
        raise LabelError(
            f"{audio_path} has no labels; put a .TextGrid, .phn, .wrd or .rttm file beside it"
        )
    return read_labels(label_paths, tier_names, audio_path)


def validate_label_duration(audio_path: Path, labels: Annotation, duration: float) -> None:
    """Raise LabelError if `labels` extend beyond the recording's `duration` in seconds."""
    end_times = (interval.end for intervals in labels.values() for interval in intervals)
    labels_end = max(end_times, default=0.0)
    if labels_end > duration + DURATION_TOLERANCE_SECONDS:
        raise LabelError(
            f"{audio_path} lasts {duration:.2f} s, but its labels end at {labels_end:.2f} s;"
            " check that the label files are for this recording"
        )


def read_at_engine_rate(path: Path) -> Float32Array:
    """Return a whole recording as mono samples at 16 kHz, shape (samples,)."""
    with open_audio(path) as audio:
        samples = np.concatenate([np.zeros(0, np.float32), *audio.blocks])
    if audio.sample_rate == SAMPLE_RATE:
        return samples
    resampler = Resampler(audio.sample_rate)
    # The padding flushes the resampler's filter.
    return resampler.feed(np.pad(samples, (0, resampler.delay_samples)))
