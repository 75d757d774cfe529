"""The output of a front end, which the stages read."""

from typing import NamedTuple

from streamseg.arrays import Float32Array

# The indices of the outputs in `Posteriors.frame_probabilities`.
#: A phone boundary lies at the frame.
PHONE_BOUNDARY_OUTPUT = 0
#: A word boundary lies at the frame.
WORD_BOUNDARY_OUTPUT = 1
#: A word boundary lies within 35 ms of the frame.
NEAR_WORD_BOUNDARY_OUTPUT = 2
#: The frame is inside a word.
IN_WORD_OUTPUT = 3
#: A syllable boundary lies at the frame. A model may lack this output.
SYLLABLE_BOUNDARY_OUTPUT = 4
OUTPUT_COUNT = 5

#: The lags of the first two rows of `Posteriors.phone_logits`, which Ward's method reads.
WARD_PHONE_LAGS = [4, 3]
#: A phone is first in its word, last, both or neither. Networks learn this as an auxiliary task.
WORD_POSITION_COUNT = 4


class Posteriors(NamedTuple):
    """A front end's estimates for a whole number of steps.

    Attributes:
        audio: (steps * 320,), the 16 kHz samples of these steps.
        log_mel: (steps * 4, bands).
        frame_probabilities: (steps, outputs, lags). Each step estimates the recent frames again,
            so a preset reads them at the lag that its latency allows.
        phone_logits: (steps, phone lags, phone classes), with silence as class 0. Empty if the
            model does not classify phones.
    """

    audio: Float32Array
    log_mel: Float32Array
    frame_probabilities: Float32Array
    phone_logits: Float32Array
