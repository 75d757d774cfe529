"""The teacher's cache of targets."""

import numpy as np
import soundfile

from streamseg import preset_settings
from tests.support import needs


@needs.accurate
def test_cached_targets_are_read_by_field_position(demo_samples, tmp_path):
    from streamseg.training.data.teacher import Teacher

    audio_path = tmp_path / "speech.wav"
    soundfile.write(audio_path, demo_samples[:8000], 16_000)
    teacher = Teacher(preset_settings("accurate"), tmp_path / "cache")
    expected = teacher.label_recording(audio_path).targets
    # A value that the teacher does not compute shows that the cache is read.
    expected["word_class"] = 7
    (cache_path,) = (tmp_path / "cache").iterdir()
    stored_dtype = [("curves", "f2", 5), ("phones", "u1", 48), ("place", "i2"), ("word", "i2")]
    np.save(cache_path, expected.view(stored_dtype))

    assert np.array_equal(teacher.label_recording(audio_path).targets, expected)
