"""The sample clock, with simulated arrival times."""

import numpy as np
import pytest

from streamseg.sources.clock import SampleClock

SAMPLE_RATE = 16_000
BLOCK_SAMPLES = 320


def create_arrival_times(block_count):
    return 5 + BLOCK_SAMPLES / SAMPLE_RATE * np.arange(block_count)


def count_lost_samples(arrival_times):
    clock = SampleClock(SAMPLE_RATE)
    for arrival_time in arrival_times:
        clock.infer_start_sample(BLOCK_SAMPLES, arrival_time, after_loss=False)
    return clock.position - BLOCK_SAMPLES * len(arrival_times)


def test_drift_is_not_counted_as_loss():
    assert count_lost_samples(create_arrival_times(50_000) * 1.0005) == 0


def test_delayed_blocks_that_catch_up_are_not_counted_as_loss():
    arrival_times = create_arrival_times(50_000)
    is_delayed = (arrival_times > 7) & (arrival_times < 8.2)
    assert count_lost_samples(np.where(is_delayed, 8.2, arrival_times)) == 0


def test_persistent_lag_is_counted_as_loss():
    arrival_times = create_arrival_times(500)
    arrival_times[arrival_times > 7] += 0.5
    assert count_lost_samples(arrival_times) == pytest.approx(0.5 * SAMPLE_RATE, abs=20)


def test_reported_loss_advances_the_start_sample():
    clock = SampleClock(SAMPLE_RATE)
    clock.assign_start_sample(BLOCK_SAMPLES, read_at=5.0)
    start_sample = clock.assign_start_sample(BLOCK_SAMPLES, read_at=5.02, missing_count=100)
    assert start_sample == BLOCK_SAMPLES + 100


def test_outage_is_measured_from_the_synchronized_origin():
    clock = SampleClock(SAMPLE_RATE)
    clock.synchronize_to(5.0)
    clock.skip_to(7.0)
    assert clock.position == 2 * SAMPLE_RATE


def test_position_never_decreases():
    clock = SampleClock(SAMPLE_RATE, origin=5.0)
    clock.skip_to(7.0)
    clock.skip_to(6.0)
    assert clock.position == 2 * SAMPLE_RATE
