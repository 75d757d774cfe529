"""Measures an input's level, and detects silence and clipping."""

import math

from streamseg.arrays import Float32Array
from streamseg.engine.jit import kernel
from streamseg.events import Signal

#: The level is updated each time that at least this much audio has accumulated.
WINDOW_SECONDS = 0.2
MIN_LEVEL_DB = -120.0
#: A working microphone's self-noise is above this level; a muted microphone's is below it.
SILENCE_THRESHOLD_DB = -90.0
#: The signal is "silent" once the level has been below the threshold for this long.
MIN_SILENCE_SECONDS = 3.0
#: A sample of at least this magnitude counts as clipped.
FULL_SCALE_AMPLITUDE = 0.999
#: A window is clipping if more than this fraction of its samples is clipped.
MAX_CLIPPED_FRACTION = 0.002
#: The signal stays "clipping" for this long after the last clipping window.
CLIPPING_HOLD_SECONDS = 3.0


class LevelMeter:
    """An RMS meter over consecutive windows of one stream.

    Attributes:
        level_db: the RMS of the last complete window, without its DC offset, in dBFS.
    """

    def __init__(self) -> None:
        self.level_db = MIN_LEVEL_DB
        self._silent_seconds = 0.0
        self._seconds_since_clipping = math.inf
        self._reset_window()

    @property
    def signal(self) -> Signal:
        """The condition of the input. "clipping" takes precedence over "silent"."""
        if self._seconds_since_clipping < CLIPPING_HOLD_SECONDS:
            return "clipping"
        return "silent" if self._silent_seconds >= MIN_SILENCE_SECONDS else "ok"

    def feed(self, samples: Float32Array, sample_rate: int) -> None:
        """Add `samples`, shaped (samples,) with full scale at 1, to the current window."""
        sample_sum, square_sum, clipped_count = _compute_sums(samples)
        self._sample_count += len(samples)
        self._sample_sum += sample_sum
        self._square_sum += square_sum
        self._clipped_count += clipped_count
        window_seconds = self._sample_count / sample_rate
        if window_seconds >= WINDOW_SECONDS:
            self._measure_window(window_seconds)
            self._reset_window()

    def _measure_window(self, window_seconds: float) -> None:
        mean = self._sample_sum / self._sample_count
        variance = self._square_sum / self._sample_count - mean**2
        min_variance = 10 ** (MIN_LEVEL_DB / 10)
        self.level_db = round(10 * math.log10(max(variance, min_variance)), 1)
        if self.level_db < SILENCE_THRESHOLD_DB:
            self._silent_seconds += window_seconds
        else:
            self._silent_seconds = 0.0
        if self._clipped_count > MAX_CLIPPED_FRACTION * self._sample_count:
            self._seconds_since_clipping = 0.0
        else:
            self._seconds_since_clipping += window_seconds

    def _reset_window(self) -> None:
        self._sample_count = 0
        self._sample_sum = 0.0
        self._square_sum = 0.0
        self._clipped_count = 0


@kernel
def _compute_sums(samples: Float32Array) -> tuple[float, float, int]:
    """Return the sum, the sum of squares and the clipped count. Non-finite samples count as 0."""
    sample_sum = 0.0
    square_sum = 0.0
    clipped_count = 0
    for index in range(len(samples)):
        sample = samples[index] if math.isfinite(samples[index]) else 0.0
        sample_sum += sample
        square_sum += sample * sample
        clipped_count += abs(sample) >= FULL_SCALE_AMPLITUDE
    return sample_sum, square_sum, clipped_count
