"""Speech probabilities for a framework that applies its own thresholds and pause durations."""

from numpy.typing import ArrayLike

from streamseg.engine.grid import SAMPLE_RATE, STEP_SAMPLES
from streamseg.model.loading import Model
from streamseg.segmenter import Segmenter
from streamseg.settings import Settings

#: The engine computes one probability per step, so a shorter window would only repeat it.
WINDOW_SECONDS = STEP_SAMPLES / SAMPLE_RATE


class VoiceActivityEstimator:
    """Computes a speech probability for each consecutive window of one stream.

    Args:
        sample_rate: the rate of the audio, in Hz.
        settings: the engine's settings, or None for the default preset.
        model: a loaded model to share. By default, the one that `settings` names is loaded.
    """

    def __init__(
        self, sample_rate: int, settings: Settings | None, model: Model | None = None
    ) -> None:
        self._segmenter = Segmenter(sample_rate, tiers=["speech"], settings=settings, model=model)
        self.window_samples = round(WINDOW_SECONDS * sample_rate)

    def create_for_new_stream(self, sample_rate: int) -> VoiceActivityEstimator:
        """Create an estimator in its initial state that shares this one's settings and model."""
        return VoiceActivityEstimator(sample_rate, self._segmenter.settings, self._segmenter.model)

    def compute_probability(self, window: ArrayLike | bytes) -> float:
        """Process the next `window`, an array or 16-bit mono PCM, and return its probability."""
        self._segmenter.feed(window)
        return self._segmenter.speech_probability
