"""Detects that a microphone records only its noise floor, so that no boundary can be due."""

import math

#: Longer than the pause that ends an utterance.
MIN_IDLE_SECONDS = 1.5
#: A block is active if peak_to_peak > `ACTIVE_RATIO` * noise_floor + `MARGIN_LSB`.
ACTIVE_RATIO = 2.5
MARGIN_LSB = 4
#: The noise floor rises by this fraction, and by one LSB, per second, until a block lowers it.
FLOOR_RISE_PER_SECOND = 0.2
#: About this many samples of each channel are examined, which is fast enough without NumPy.
PROBE_SAMPLE_COUNT = 64


class IdleDetector:
    """Tracks the noise floor of consecutive blocks of `period_seconds` each."""

    def __init__(self, period_seconds: float) -> None:
        self._period_seconds = period_seconds
        self._noise_floor = math.inf
        self._idle_seconds = 0.0

    def is_idle(self, pcm: bytes, channel_count: int) -> bool:
        """Add a block of interleaved int16, and return whether the input is idle.

        It is idle once no block has been active for `MIN_IDLE_SECONDS`.
        """
        peak_to_peak = _estimate_peak_to_peak(pcm, channel_count)
        period = self._period_seconds
        risen_floor = self._noise_floor * (1 + FLOOR_RISE_PER_SECOND * period) + period
        self._noise_floor = min(peak_to_peak, risen_floor)
        is_active = peak_to_peak > ACTIVE_RATIO * self._noise_floor + MARGIN_LSB
        self._idle_seconds = 0.0 if is_active else self._idle_seconds + period
        return self._idle_seconds > MIN_IDLE_SECONDS


def _estimate_peak_to_peak(pcm: bytes, channel_count: int) -> int:
    samples = memoryview(pcm).cast("h")
    frame_stride = len(samples) // (PROBE_SAMPLE_COUNT * channel_count**2)
    # The extra sample in the stride makes the probes rotate through the channels.
    probes = samples[:: frame_stride * channel_count + 1].tolist()
    return max(probes) - min(probes)
