import numpy as np
import pytest

from streamseg import preset_settings, segment

EARLY_AND_LATE_STOPS = [
    ({"fraction": 0.9}, {"fraction": 0.9999}),
    ({"criterion": "icr", "icr_threshold": 1.0}, {"criterion": "icr", "icr_threshold": 30.0}),
]


def find_phone_boundaries(samples, preset, overrides):
    settings = preset_settings(preset, {"phone": overrides})
    return segment(samples, 16_000, tiers=["phone"], settings=settings).boundaries


@pytest.mark.parametrize(("early_stop", "late_stop"), EARLY_AND_LATE_STOPS)
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_later_stop_gives_fewer_phones(demo_samples, preset, early_stop, late_stop):
    # Ward's weight is small beside a network's, so it takes many candidates to change the count.
    samples = np.tile(demo_samples, 4)
    early_boundaries = find_phone_boundaries(samples, preset, early_stop)
    assert len(find_phone_boundaries(samples, preset, late_stop)) < len(early_boundaries)
