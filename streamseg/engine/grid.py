"""The engine's time grid.

Audio is analysed at 16 kHz, with a *spectrum* every 5 ms. A *frame* is 10 ms, and a *step* is the
20 ms by which the engine advances. Every decision is made at the end of a step, from the audio up
to there, so the size of the caller's blocks cannot affect it.

A *position* counts frames from the start of the stream. A *lag* counts frames back from the end of
a step.
"""

SAMPLE_RATE = 16_000
#: The distance between two spectra, and the length of the analysis window of each.
HOP_SAMPLES = 80
WINDOW_SAMPLES = 320
FRAME_SAMPLES = 160
STEP_SAMPLES = 320

FRAMES_PER_SECOND = SAMPLE_RATE // FRAME_SAMPLES
FRAMES_PER_STEP = STEP_SAMPLES // FRAME_SAMPLES
SPECTRA_PER_FRAME = FRAME_SAMPLES // HOP_SAMPLES
SPECTRA_PER_STEP = STEP_SAMPLES // HOP_SAMPLES
#: At each step, a front end estimates its outputs again for this many of the latest frames.
LAG_COUNT = 32


def convert_to_frames(seconds: float) -> int:
    """Return the whole number of frames that is nearest to `seconds`."""
    return round(seconds * FRAMES_PER_SECOND)
