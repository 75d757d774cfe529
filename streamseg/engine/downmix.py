"""Downmixes several channels to one, without letting them cancel each other.

The output is the mean of the channels. A channel that is an inverted or delayed copy of the loudest
would cancel it, so each channel's cross-correlation with the loudest is tracked. While that peaks
anywhere but at a positive value at lag 0, the channel fades out and the loudest takes its weight.

The correlation is of first differences, because a DC offset or mains hum would make any two
channels look alike. Each output sample depends only on the input so far, however that was split.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.errors import AudioError
from streamseg.pcm import convert_to_float32

#: How often the correlations are updated. They average over about a second.
UPDATES_PER_SECOND = 1000
#: The longest delay between two channels that is detected.
MAX_CHANNEL_DELAY_SECONDS = 0.003
#: Above this normalised correlation, two channels carry the same signal.
SAME_SIGNAL_CORRELATION = 0.6
#: A weight changes over this many updates, so that the change makes no click.
FADE_UPDATE_COUNT = 20
#: Samples that are mixed at a time, few enough for their differences to stay in the CPU cache.
TILE_SAMPLES = 1024


class _DownmixState(Record):
    sample_count: int
    #: Updates at which the input was not silent.
    update_count: int
    loudest_channel: int


class Downmixer:
    """Converts one stream to mono.

    Args:
        sample_rate: in Hz.
        channel: the only channel to keep, from 1; None mixes all channels.

    Attributes:
        channel_count: the number of channels in the latest input.
    """

    def __init__(self, sample_rate: int, channel: int | None = None) -> None:
        self.channel_count = 1
        self._channel = channel
        self._update_interval = max(1, sample_rate // UPDATES_PER_SECOND)
        self._lag_count = math.ceil(MAX_CHANNEL_DELAY_SECONDS * sample_rate)
        self._weights = np.zeros(0)

    def feed(self, samples: ArrayLike) -> Float32Array:
        """Convert the next samples, shaped (samples,) or (samples, channels).

        Returns:
            Float samples shaped (samples,), with full scale at 1.

        Raises:
            AudioError: if `samples` has another shape or type, or lacks the selected channel.
        """
        audio = convert_to_float32(samples)
        if audio.ndim == 1 and self._channel in (None, 1):
            return audio
        columns = audio if audio.ndim == 2 else audio[:, None]
        channel_count = columns.shape[1]
        self.channel_count = channel_count
        if self._channel is not None and not 1 <= self._channel <= channel_count:
            raise AudioError(
                f"there is no channel {self._channel}; choose one from 1 to {channel_count}"
            )
        if self._channel or channel_count == 1:
            return np.ascontiguousarray(columns[:, (self._channel or 1) - 1])
        if channel_count != len(self._weights):
            self._reset_state(channel_count)
        return _mix_channels(
            # Any other layout, or a read-only array, would be compiled separately.
            np.require(columns, requirements=["C", "W"]),
            self._update_interval,
            self._differences,
            self._correlations,
            self._energies,
            self._weights,
            self._state,
        )

    def _reset_state(self, channel_count: int) -> None:
        # A row runs backwards in time: one tile, the differences before it, and the last sample.
        self._differences = np.zeros((channel_count, TILE_SAMPLES + self._lag_count + 1))
        # Per channel, the correlation with the loudest at positive and at negative lags.
        self._correlations = np.zeros((channel_count, 2, self._lag_count))
        self._energies = np.zeros(channel_count)
        self._weights = np.ones(channel_count) / channel_count
        self._state = get_reference(create_record(_DownmixState))


@kernel
def _mix_channels(
    audio: Float32Array,
    update_interval: int,
    differences: Float64Array,
    correlations: Float64Array,
    energies: Float64Array,
    weights: Float64Array,
    state_reference: Reference[_DownmixState],
) -> Float32Array:
    state = state_reference[0]
    mono = np.zeros(len(audio), np.float32)
    lag_count = correlations.shape[2]
    for tile_start in range(0, len(audio), TILE_SAMPLES):
        tile = audio[tile_start : tile_start + TILE_SAMPLES]
        mono_tile = mono[tile_start : tile_start + TILE_SAMPLES]
        for channel in range(len(weights)):
            _store_differences(tile[:, channel], differences[channel])
        mixed_count = 0
        for index in range(-state.sample_count % update_interval, len(tile), update_interval):
            _add_weighted_channels(tile, weights, mono_tile, mixed_count, index)
            newest_index = TILE_SAMPLES - 1 - index
            _update_weights(differences, newest_index, correlations, energies, weights, state)
            mixed_count = index
        _add_weighted_channels(tile, weights, mono_tile, mixed_count, len(tile))
        for channel in range(len(weights)):
            row = differences[channel]
            for lag in range(lag_count - 1, -1, -1):
                row[TILE_SAMPLES + lag] = row[TILE_SAMPLES - len(tile) + lag]
        state.sample_count += len(tile)
    return mono


@subroutine
def _store_differences(samples: Float32Array, row: Float64Array) -> None:
    previous_sample = row[-1]
    chronological_row = row[TILE_SAMPLES - 1 :: -1]
    for index in range(len(samples)):
        difference = samples[index] - previous_sample
        previous_sample = samples[index]
        chronological_row[index] = difference if abs(difference) < math.inf else 0.0
    row[-1] = previous_sample


@subroutine
def _add_weighted_channels(
    audio: Float32Array, weights: Float64Array, mono: Float32Array, start: int, end: int
) -> None:
    for channel in range(len(weights)):
        weight = np.float32(weights[channel])
        # An unsigned index needs no wraparound check, which would prevent vectorisation.
        for index in range(np.uint64(start), np.uint64(end)):
            mono[index] += weight * audio[index, channel]


@kernel
def _update_weights(
    differences: Float64Array,
    newest_index: int,
    correlations: Float64Array,
    energies: Float64Array,
    weights: Float64Array,
    state: _DownmixState,
) -> None:
    """Update each channel's correlation with the loudest, and fade the channel in or out."""
    channel_count = len(weights)
    decay = 1 - 1 / UPDATES_PER_SECOND
    for channel in range(channel_count):
        energies[channel] = decay * energies[channel] + differences[channel, newest_index] ** 2
    for channel in range(channel_count):
        # The factor is hysteresis: channels of equal level must not alternate.
        if energies[channel] > 2 * energies[state.loudest_channel]:
            state.loudest_channel = channel
            correlations.fill(0)
    loudest = state.loudest_channel
    if energies[loudest] == 0:
        return
    state.update_count += 1
    fade_step = 1 / min(state.update_count, FADE_UPDATE_COUNT)
    loudest_gain = 1.0
    for channel in range(channel_count):
        if channel == loudest:
            continue
        signal = differences[channel, newest_index:]
        reference = differences[loudest, newest_index:]
        delayed = correlations[channel, 0]
        advanced = correlations[channel, 1]
        newest_signal = signal[0]
        newest_reference = reference[0]
        for lag in range(len(delayed)):
            delayed[lag] = decay * delayed[lag] + newest_signal * reference[lag]
            advanced[lag] = decay * advanced[lag] + newest_reference * signal[lag]
        relative_level = math.sqrt(energies[channel] / energies[loudest])
        threshold = max(delayed[0], SAME_SIGNAL_CORRELATION * relative_level * energies[loudest])
        # Counting vectorises, whereas a search for the maximum does not.
        peak_count = 0
        for lag in range(len(delayed)):
            peak_count += (abs(delayed[lag]) > threshold) | (abs(advanced[lag]) > threshold)
        change = -fade_step if peak_count else fade_step
        weight = weights[channel] + change / channel_count
        weights[channel] = min(max(weight, 0.0), 1 / channel_count)
        loudest_gain += relative_level * (1 - channel_count * weights[channel])
    weights[loudest] = loudest_gain / channel_count
