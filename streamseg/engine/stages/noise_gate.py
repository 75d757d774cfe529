"""The stage behind `speech.squelch`, which rules out faint speech such as distant crosstalk.

The features do not depend on gain, so the model detects speech at any level. A step is gated only
if it is both below the threshold and close to the noise floor, so a quiet recording still passes.
"""

import math

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.grid import STEP_SAMPLES
from streamseg.engine.jit import kernel
from streamseg.engine.posteriors import Posteriors
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.engine.scores import Scores, StepScores
from streamseg.engine.vector_math import compute_dot_product

#: Sound this far above the noise floor passes at any level.
PASSING_SNR_DB = 26.0
MAX_FLOOR_RISE_DB_PER_STEP = 0.05
PEAK_DECAY_DB_PER_STEP = 1.0
#: The level of digital silence. As a threshold, it disables the gate.
MIN_LEVEL_DB = -200.0


class _GateState(Record):
    threshold_db: float
    noise_floor_db: float
    peak_db: float


class NoiseGate:
    """Gates one stream's steps whose recent peak level is at most `threshold_db`, in dBFS."""

    def __init__(self, threshold_db: float) -> None:
        state = create_record(
            _GateState, threshold_db=threshold_db, noise_floor_db=math.inf, peak_db=MIN_LEVEL_DB
        )
        self._state = get_reference(state)

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Set `is_gated` at every step."""
        _apply_gate(posteriors.audio, scores, self._state)


@kernel
def _apply_gate(
    audio: Float32Array, scores: Scores, state_reference: Reference[_GateState]
) -> None:
    state = state_reference[0]
    for step in range(len(scores)):
        samples = audio[step * STEP_SAMPLES : (step + 1) * STEP_SAMPLES]
        power = compute_dot_product(samples, samples) / STEP_SAMPLES
        level_db = 10 * np.log10(power + 10 ** (MIN_LEVEL_DB / 10))
        state.noise_floor_db = min(level_db, state.noise_floor_db + MAX_FLOOR_RISE_DB_PER_STEP)
        state.peak_db = max(level_db, state.peak_db - PEAK_DECAY_DB_PER_STEP)
        threshold_db = min(state.threshold_db, state.noise_floor_db + PASSING_SNR_DB)
        step_scores: StepScores = scores[step]
        step_scores.is_gated = state.peak_db <= threshold_db
