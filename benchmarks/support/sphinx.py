"""PocketSphinx, the peer of the word and phone tiers, as a live segmenter.

A recognizer revises its partial hypothesis as audio arrives, whereas a live boundary is final. So a
boundary of the hypothesis is committed once it is at least a fixed delay behind the input.
"""

import math
from typing import NamedTuple

from benchmarks.support.datasets import split_into_blocks
from benchmarks.support.detection import CHUNK_SAMPLES
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.events import Tier
from streamseg.pcm import convert_to_int16

#: The commit delay of each tier, close to the latency of streamseg's `default` preset.
COMMIT_DELAY_SECONDS: dict[Tier, float] = {"phone": 0.1, "word": 0.3}
#: A boundary this close to the last committed one is a revision of it.
MIN_SPACING_SECONDS = 0.02
FRAMES_PER_SECOND = 100
#: The prefixes of the labels of silence, noise and other fillers.
FILLER_PREFIXES = ("<", "[", "+", "(")


class SphinxBoundaries(NamedTuple):
    """Boundary times in seconds, ascending."""

    #: Committed while the audio arrived.
    live: list[float]
    #: From the final hypothesis for the whole recording.
    final: list[float]


class SphinxSegmenter:
    """PocketSphinx's English word decoder or, for the `phone` tier, its phone loop."""

    def __init__(self, tier: Tier) -> None:
        import pocketsphinx

        options: dict[str, object] = {}
        if tier == "phone":
            phone_model = pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin")
            options = {
                "allphone": phone_model,
                "lm": None,
                "lw": 2.0,
                "beam": 1e-20,
                "pbeam": 1e-20,
            }
        self._decoder = pocketsphinx.Decoder(loglevel="FATAL", **options)
        self._commit_delay = COMMIT_DELAY_SECONDS[tier]

    def find_boundaries(self, samples: Float32Array) -> SphinxBoundaries:
        """Decode 16 kHz `samples` as one utterance, one chunk at a time."""
        committed: list[float] = []
        self._decoder.start_utt()
        chunks = split_into_blocks(convert_to_int16(samples), CHUNK_SAMPLES)
        for chunk_count, chunk in enumerate(chunks, start=1):
            self._decoder.process_raw(chunk.tobytes())
            position = chunk_count * CHUNK_SAMPLES / SAMPLE_RATE
            committed += self._get_new_times(committed, position - self._commit_delay)
        self._decoder.end_utt()
        committed += self._get_new_times(committed, math.inf)
        return SphinxBoundaries(live=committed, final=self._get_hypothesis_times())

    def _get_new_times(self, committed: list[float], max_time: float) -> list[float]:
        min_time = committed[-1] + MIN_SPACING_SECONDS if committed else 0
        return [time for time in self._get_hypothesis_times() if min_time < time <= max_time]

    def _get_hypothesis_times(self) -> list[float]:
        frames = set()
        for unit in self._decoder.seg() or ():
            if unit.word != "SIL" and not unit.word.startswith(FILLER_PREFIXES):
                frames |= {unit.start_frame, unit.end_frame + 1}
        return [frame / FRAMES_PER_SECOND for frame in sorted(frames) if frame > 0]
