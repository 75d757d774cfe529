"""Tier validation, and the public event classes."""

import numpy as np
import pytest

from streamseg import Audio, Event
from streamseg.errors import SettingsError
from streamseg.events import Alive, validate_tiers
from tests.protocol.messages import ADDRESS


def test_tiers_are_deduplicated_and_sorted_by_unit_length():
    assert validate_tiers(["phone", "speech", "phone"]) == ("speech", "phone")


def test_unknown_tier_is_refused_with_the_closest_name():
    with pytest.raises(SettingsError, match="'words'; did you mean 'word'"):
        validate_tiers("words")


def test_audio_samples_are_float32_with_full_scale_at_one():
    pcm = np.array([-32768, 0, 16384], "<i2").tobytes()
    samples = Audio(sample=0, sample_rate=8000, pcm=pcm, **ADDRESS).samples
    assert samples.dtype == np.float32
    assert samples.tolist() == [-1, 0, 0.5]


def test_event_union_supports_isinstance():
    assert isinstance(Audio(sample=0, sample_rate=8000, pcm=b"", **ADDRESS), Event)
    assert not isinstance(Alive(**ADDRESS), Event)
