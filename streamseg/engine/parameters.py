"""The fitted constants of each part of the engine. A model's manifest holds their values.

Compiled code checks no array index, so the ranges here also keep every index valid.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from streamseg.engine.posteriors import SYLLABLE_BOUNDARY_OUTPUT, WARD_PHONE_LAGS
from streamseg.settings import Probability, Section, Settings

#: With more inputs, the sums of an 8-bit dense layer could overflow 32 bits.
MAX_LAYER_INPUTS = 2048

#: Even, because the dense layers read inputs in pairs.
type LayerWidth = Annotated[int, Field(ge=2, le=1024, multiple_of=2)]
type Taps = Annotated[list[Annotated[int, Field(ge=0, le=256)]], Field(min_length=1, max_length=32)]


class FeatureParameters(Section):
    """The signal analysis. The engine fixes all but the last two, and refuses other values."""

    sample_rate: Literal[16_000]
    window_samples: Literal[320]
    hop_samples: Literal[80]
    fft_size: Literal[512]
    mel_band_count: Literal[50]
    lag_count: Literal[32]
    prosody_context_samples: Literal[8000]
    pre_emphasis: float = Field(ge=0.97, le=0.97)
    bispectrum_threshold: float = Field(ge=0.02, le=0.02)
    #: The time constant of the running mean of the power.
    mean_power_time_constant_spectra: float = Field(ge=1)
    #: Added inside the logarithm, relative to that mean.
    log_floor: float = Field(gt=0)


class StreamingNetworkParameters(Section):
    """The architecture of a streaming network."""

    #: Log-mel inputs are standardised with these.
    input_mean: float
    input_std: float = Field(gt=0)
    #: The convolutions' normalised output is clipped to this magnitude.
    activation_limit: float = Field(gt=0)
    channel_count: LayerWidth
    #: For each convolution, the frames back that it reads.
    convolution_taps: list[Taps] = Field(min_length=1, max_length=16)
    hidden_size: LayerWidth
    summary_size: LayerWidth
    #: The steps back at which the readout sees summaries, so the LSTMs need not keep exact times.
    readout_taps: Taps
    #: Frame probabilities, in the order of `posteriors`.
    output_count: int = Field(ge=4, le=16)
    #: Phone classes, silence included, and the lags of the frames that each step classifies.
    phone_class_count: LayerWidth
    phone_lags: list[Annotated[int, Field(ge=3, le=31)]]

    @property
    def has_syllable_output(self) -> bool:
        """Whether the network estimates syllable boundaries."""
        return self.output_count > SYLLABLE_BOUNDARY_OUTPUT

    @model_validator(mode="after")
    def _validate_architecture(self) -> Self:
        tap_counts = [len(taps) for taps in self.convolution_taps]
        if len(set(tap_counts)) > 1:
            raise ValueError(f"convolution_taps has lengths {tap_counts}, which must be equal")
        if self.phone_lags[:2] != WARD_PHONE_LAGS:
            raise ValueError(f"phone_lags={self.phone_lags} must begin with {WARD_PHONE_LAGS}")
        input_count = max(
            tap_counts[0] * self.channel_count,
            len(self.readout_taps) * self.summary_size,
            2 * self.channel_count + self.hidden_size,
        )
        if input_count > MAX_LAYER_INPUTS:
            raise ValueError(f"a layer has {input_count} inputs; the limit is {MAX_LAYER_INPUTS}")
        return self


class WhisperHeadParameters(Section):
    """A Whisper encoder, and the architecture of the head that reads it."""

    #: The model's name on Hugging Face, a sum of its weights, and the layers read, from 1.
    encoder_name: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    encoder_fingerprint: float
    encoder_layers: Taps
    #: Channels of the convolutions that run every 20 ms and every 10 ms.
    step_channel_count: LayerWidth
    frame_channel_count: LayerWidth
    #: Both include silence.
    phone_class_count: LayerWidth
    word_class_count: int = Field(ge=1, le=100_000)
    #: Each window of audio is scaled to this RMS, so that the source's gain has no effect.
    input_rms: float = Field(gt=0)
    #: The head's log-mel has this floor, relative to the mean power, and is then standardised.
    log_floor: float = Field(gt=0)
    input_mean: float
    input_std: float = Field(gt=0)


class BaselineParameters(Section):
    """The energy gate and the vote smoothing of a model that has no network."""

    #: The noise floor is the minimum level, and the peak the maximum, over this many frames.
    level_window_frames: int = Field(ge=100, le=1000)
    #: A frame is loud if it is this far above the noise floor, and this close to the peak.
    min_snr_db: float
    dynamic_range_db: float
    #: A loud frame is speech only this near a voiced one, which excludes hiss and impulses.
    voicing_radius_frames: int = Field(ge=20, le=50)
    #: A quiet interval up to this long is a stop closure, not a pause.
    max_closure_frames: int = Field(ge=0, le=20)
    #: The ensemble's probabilities are smoothed with a truncated Gaussian.
    smoothing_std_frames: float = Field(gt=0)
    smoothing_radius_frames: int = Field(ge=0, le=7)


class PeakParameters(Section):
    """How boundary candidates are picked. Syllables use the values for words."""

    #: A lower peak is no candidate.
    phone_min_probability: Probability
    word_min_probability: Probability
    #: A candidate is the maximum within this distance.
    phone_radius_frames: int = Field(ge=1, le=8)
    word_radius_frames: int = Field(ge=1, le=8)
    #: How much later than its peak a boundary lies.
    shift_frames: float = Field(ge=0, le=0.5)
    #: A peak within the radius plus this margin of the previous candidate is the same peak.
    duplicate_margin_frames: float = Field(ge=0, le=2)


class WardParameters(Section):
    """Ward's clustering. The *cut* is the merge cost above which a boundary survives."""

    #: The cut until the stream has had enough speech for the stopping rule.
    initial_cut: float = Field(gt=0)
    #: The weight of the phone posteriors beside log-mel in the distance.
    posterior_weight: float = Field(ge=0)
    #: The frames before a boundary that are clustered with it; about the longest phone.
    context_frames: int = Field(ge=4, le=60)
    #: A boundary of Ward's supports a network's candidate within this distance.
    match_radius_frames: float = Field(ge=0, le=5)
    #: Boundaries move a little between steps; one this near the previous is the same boundary.
    duplicate_radius_frames: float = Field(ge=0, le=5)
    #: The lag of the in-word probability that says whether a step is speech.
    speech_lag: int = Field(ge=0, le=31)
    #: The stopping rule runs only with this many points of speech for each dimension.
    min_points_per_dimension: int = Field(ge=3, le=1000)
    #: For the ICR rule, relative to the window's variance, since one frame has no variance.
    icr_variance_floor: float = Field(gt=0)


class PhoneLabelParameters(Section):
    """How a phone's label is chosen from the posteriors that follow its start."""

    #: A phone has ended once the boundary probabilities after its start sum to this.
    end_probability_sum: float = Field(gt=0)
    #: For this many frames, that probability still belongs to the phone's own start.
    onset_frames: int = Field(ge=0, le=32)
    #: The label to report for a phone class, where that is not the class's own.
    aliases: dict[str, str]


class DecoderParameters(Section):
    """The decoder's weights, thresholds on the in-word probability, and durations."""

    #: A phone candidate's log odds are a bias plus these weights times the log odds of its peak,
    #: Ward's log ratio, and the log of the phone rate plus an offset.
    phone_bias: float
    phone_peak_weight: float
    phone_ward_weight: float
    phone_rate_weight: float
    phone_rate_offset: float = Field(gt=0)
    #: The phone rate is the exponentially decaying sum of recent candidates' probabilities.
    phone_rate_time_constant_frames: float = Field(gt=0)
    #: A syllable candidate's log odds, from the log odds of its peak alone.
    syllable_bias: float
    syllable_peak_weight: float

    #: A unit starts at a candidate if the in-word probability after it exceeds the first of these
    #: after a pause, or the second after another unit.
    unit_start_threshold: Probability
    unit_continue_threshold: Probability
    #: The distance after a candidate at which that probability is read.
    probe_offset_frames: int = Field(ge=1, le=3)
    #: A unit starts above the first and ends below the second, whatever the candidates' scores.
    forced_start_threshold: Probability
    forced_end_threshold: Probability
    #: The score of such a forced edge: how often it is correct.
    forced_score: Probability
    min_unit_frames: float = Field(ge=0.5, le=3)
    #: A word or syllable edge this near a phone boundary takes its position.
    snap_radius_frames: float = Field(ge=0, le=3)

    #: An utterance is dated from its first frame above this, and continues while above the next.
    speech_onset_threshold: Probability
    speech_continue_threshold: Probability
    #: Newer frames than this lag are too uncertain to start or continue an utterance. If one of
    #: them exceeds the threshold, speech may be resuming, and the hangover is extended.
    stable_lag: int = Field(ge=1, le=10)
    speech_resume_threshold: Probability
    hangover_extension_frames: int = Field(ge=0, le=50)
    min_utterance_gap_frames: int = Field(ge=1, le=20)
    #: An utterance that has reached this fraction of `speech.max_length` is split at a word.
    split_length_fraction: Probability
    #: The lag of `Segmenter.speech_probability`.
    speech_probability_lag: int = Field(ge=0, le=10)


class Thresholds(Section):
    """Per tier, the score at which a boundary is accepted."""

    speech: Probability
    word: Probability
    syllable: Probability
    phone: Probability

    def apply_overrides(self, settings: Settings) -> Self:
        """Return a copy that has each threshold that `settings` state."""
        overrides = {
            tier: threshold
            for tier in type(self).model_fields
            if (threshold := getattr(settings, tier).threshold) is not None
        }
        return self.model_copy(update=overrides)
